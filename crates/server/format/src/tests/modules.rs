//! Filters and time series, whose forms are our own.

use std::num::NonZero;

use lastwrite_base::UnixMillis;
use lastwrite_store::{
    Bloom, CountingBloom, Cuckoo, CuckooOptions, DbIndex, DuplicatePolicy, Object, Sample, Series,
    SeriesOptions, Shape, Value,
};

use super::{Dataset, keyspace, restore};
use crate::dump;

/// One of each type, with about this many items.
fn objects(items: u32) -> [Object; 4] {
    let (bucket_size, max_moves) = (NonZero::new(2).unwrap(), NonZero::new(20).unwrap());
    let mut bloom = Bloom::new(Shape::new((items / 2).into(), 0.01), NonZero::new(2)).unwrap();
    let mut counting = CountingBloom::new(Shape::new(items.into(), 0.1)).unwrap();
    let options = CuckooOptions { bucket_size, max_moves, expansion: 2 };
    let mut cuckoo = Cuckoo::new((items / 2).into(), options).unwrap();
    let (duplicates, labels) = (DuplicatePolicy::Sum, vec![[b"room".to_vec(), b"7".to_vec()]]);
    let mut series = Series::new(SeriesOptions { retention_ms: 900, duplicates, labels });
    for number in 0..items {
        let item = number.to_le_bytes();
        bloom.add(&item).and(counting.add(&item)).and(cuckoo.add(&item)).unwrap();
        let sample = Sample { time: UnixMillis(number.into()), value: f64::from(number) / 3.0 };
        series.add(sample, duplicates).unwrap();
    }
    [bloom.into(), counting.into(), cuckoo.into(), series.into()]
}

fn digest(value: Value) -> [u8; 20] {
    keyspace(&Dataset::new()).db_mut(DbIndex(0)).set(b"key", value, None).digest()
}

/// The payload with a checksum that is right again.
fn resealed(mut payload: Vec<u8>) -> Vec<u8> {
    payload.truncate(payload.len() - 8);
    payload.extend(crc64::crc64(0, &payload).to_le_bytes());
    payload
}

#[test]
fn each_type_comes_back_as_it_was() {
    for object in objects(6).iter().chain(&objects(30_000)) {
        for compress in [false, true] {
            let restored = restore(&dump(Value::Object(object), compress)).unwrap();
            assert_eq!(digest(restored.value()), digest(Value::Object(object)));
        }
    }
}

/// Files that are already written depend on where each item falls.
#[test]
fn the_stored_forms_do_not_change() {
    let checksum = |object| {
        let payload = dump(Value::Object(&object), false);
        u64::from_le_bytes(*payload.last_chunk().unwrap())
    };
    let of_encoding_one =
        [0xc98a94b2981ea652, 0xa95da917e7cafb1b, 0x44bd914eabb891ac, 0xf1d42a885bfd400c];
    assert_eq!(objects(100).map(checksum), of_encoding_one);
}

#[test]
fn a_payload_with_any_byte_changed_is_refused_or_is_safe_to_use() {
    for object in objects(6) {
        let (payload, mut refused) = (dump(Value::Object(&object), false), 0);
        for (index, flip) in
            (0..payload.len() - 10).flat_map(|index| [1, 2, 0x3f, 0x80].map(|flip| (index, flip)))
        {
            let mut damaged = payload.clone();
            damaged[index] ^= flip;
            match restore(&resealed(damaged)) {
                Ok(restored) => exercise(restored.value()),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 80, "{} had only {refused} refused", object.type_name());
    }
}

/// Whatever was accepted can be written to, and is then accepted again.
fn exercise(value: Value) {
    let Value::Object(object) = value else { return };
    let mut object = object.clone();
    for number in 0..12u32 {
        let (item, time) = (number.to_le_bytes(), UnixMillis(number.into()));
        match &mut object {
            Object::Bloom(filter) => _ = filter.add(&item),
            Object::CountingBloom(filter) => _ = (filter.remove(&item), filter.add(&item)),
            Object::Cuckoo(filter) => _ = (filter.remove(&item), filter.add(&item)),
            Object::Series(series) => {
                _ = series.add(Sample { time, value: 1.0 }, DuplicatePolicy::Last)
            }
            _ => {}
        }
    }
    restore(&dump(Value::Object(&object), false)).unwrap();
}

#[test]
fn samples_out_of_order_or_not_finite_are_refused() {
    let [.., series] = objects(6);
    let payload = dump(Value::Object(&series), false);
    let sample = |time, value| Sample { time: UnixMillis(time), value }.to_bytes();
    let place = payload.windows(16).position(|bytes| bytes == sample(3, 1.0)).unwrap();
    for (time, value, is_sound) in
        [(3, 2.0, true), (2, 1.0, false), (-3, 1.0, false), (3, f64::NAN, false)]
    {
        let mut changed = payload.clone();
        changed[place..][..16].copy_from_slice(&sample(time, value));
        assert_eq!(restore(&resealed(changed)).is_ok(), is_sound, "{time} {value}");
    }
}
