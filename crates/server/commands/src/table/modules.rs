//! The commands on filters and time series. `since` is a version of the module that has each.

use lastwrite_store::{Bloom, CountingBloom, Cuckoo};

use super::row::{data, every, flags, key};
use crate::command::KeySpec;
use crate::data::modules::{bloom, counting, cuckoo, filters, series, series_range};
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const ADDS: &[KeySpec] = &[key(1, "RW insert")];
const REMOVES: &[KeySpec] = &[key(1, "RW delete")];
const LOOKS: Flags = flags![READONLY FAST];
const GROWS: Flags = flags![WRITE DENYOOM];

pub(super) const BLOOM: &[Command] = &[
    data("bf.add", 3, bloom::add, GROWS).keys(ADDS).doc("1.0.0", "key item", "Adds an item to a Bloom filter."),
    data("bf.card", 2, bloom::card, LOOKS).keys(READS).doc("2.4.4", "key", "Counts the items that a Bloom filter took as new."),
    data("bf.exists", 3, filters::exists::<Bloom>, LOOKS).keys(READS).doc("1.0.0", "key item", "Says whether a Bloom filter may hold an item."),
    data("bf.info", -2, bloom::info, LOOKS).keys(READS).doc("1.0.0", "key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]", "Describes a Bloom filter."),
    data("bf.insert", -4, bloom::insert, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key [CAPACITY count] [ERROR rate] [EXPANSION factor] [NOCREATE] [NONSCALING] ITEMS item...",
        "Adds items to a Bloom filter, made as asked if it is new.",
    ),
    data("bf.loadchunk", 4, filters::loadchunk::<Bloom>, GROWS).keys(ADDS).doc("1.0.0", "key cursor chunk", "Makes a Bloom filter from what BF.SCANDUMP gave."),
    data("bf.madd", -3, bloom::madd, GROWS).keys(ADDS).doc("1.0.0", "key item...", "Adds several items to a Bloom filter."),
    data("bf.mexists", -3, filters::mexists::<Bloom>, LOOKS).keys(READS).doc("1.0.0", "key item...", "Says which items a Bloom filter may hold."),
    data("bf.reserve", -4, bloom::reserve, GROWS).keys(ADDS).doc("1.0.0", "key rate count [EXPANSION factor] [NONSCALING]", "Makes a Bloom filter with an error rate and a capacity."),
    data("bf.scandump", 3, filters::scandump::<Bloom>, flags![READONLY]).keys(READS).doc("1.0.0", "key cursor", "Gives a Bloom filter as bytes."),
];

pub(super) const COUNTING_BLOOM: &[Command] = &[
    data("cbf.add", 3, counting::add, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key item",
        "Adds a copy of an item to a counting Bloom filter.",
    ),
    data("cbf.count", 3, counting::count, LOOKS).keys(READS).doc(
        "1.0.0",
        "key item",
        "Estimates an item's copies in a counting Bloom filter.",
    ),
    data("cbf.del", 3, counting::del, flags![WRITE]).keys(REMOVES).doc(
        "1.0.0",
        "key item",
        "Removes a copy of an item from a counting Bloom filter.",
    ),
    data("cbf.exists", 3, filters::exists::<CountingBloom>, LOOKS).keys(READS).doc(
        "1.0.0",
        "key item",
        "Says whether a counting Bloom filter may hold an item.",
    ),
    data("cbf.info", 2, counting::info, LOOKS).keys(READS).doc(
        "1.0.0",
        "key",
        "Describes a counting Bloom filter.",
    ),
    data("cbf.madd", -3, counting::madd, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key item...",
        "Adds several items to a counting Bloom filter.",
    ),
    data("cbf.mexists", -3, filters::mexists::<CountingBloom>, LOOKS).keys(READS).doc(
        "1.0.0",
        "key item...",
        "Says which items a counting Bloom filter may hold.",
    ),
    data("cbf.reserve", 4, counting::reserve, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key rate count",
        "Makes a counting Bloom filter with an error rate and a capacity.",
    ),
];

const CUCKOO_INSERT: &str = "key [CAPACITY count] [NOCREATE] ITEMS item...";

pub(super) const CUCKOO: &[Command] = &[
    data("cf.add", 3, cuckoo::add, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key item",
        "Adds a copy of an item to a cuckoo filter.",
    ),
    data("cf.addnx", 3, cuckoo::addnx, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key item",
        "Adds an item to a cuckoo filter, unless it may be there.",
    ),
    data("cf.count", 3, cuckoo::count, LOOKS).keys(READS).doc(
        "1.0.0",
        "key item",
        "Estimates an item's copies in a cuckoo filter.",
    ),
    data("cf.del", 3, cuckoo::del, flags![WRITE FAST]).keys(REMOVES).doc(
        "1.0.0",
        "key item",
        "Removes a copy of an item from a cuckoo filter.",
    ),
    data("cf.exists", 3, filters::exists::<Cuckoo>, LOOKS).keys(READS).doc(
        "1.0.0",
        "key item",
        "Says whether a cuckoo filter may hold an item.",
    ),
    data("cf.info", 2, cuckoo::info, LOOKS).keys(READS).doc(
        "1.0.0",
        "key",
        "Describes a cuckoo filter.",
    ),
    data("cf.insert", -4, cuckoo::insert, GROWS).keys(ADDS).doc(
        "1.0.0",
        CUCKOO_INSERT,
        "Adds items to a cuckoo filter, made as asked if it is new.",
    ),
    data("cf.insertnx", -4, cuckoo::insertnx, GROWS).keys(ADDS).doc(
        "1.0.0",
        CUCKOO_INSERT,
        "Like CF.INSERT, but leaves out items that may be there.",
    ),
    data("cf.loadchunk", 4, filters::loadchunk::<Cuckoo>, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key cursor chunk",
        "Makes a cuckoo filter from what CF.SCANDUMP gave.",
    ),
    data("cf.mexists", -3, filters::mexists::<Cuckoo>, LOOKS).keys(READS).doc(
        "1.0.0",
        "key item...",
        "Says which items a cuckoo filter may hold.",
    ),
    data("cf.reserve", -3, cuckoo::reserve, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key count [BUCKETSIZE length] [MAXITERATIONS count] [EXPANSION factor]",
        "Makes a cuckoo filter with a capacity.",
    ),
    data("cf.scandump", 3, filters::scandump::<Cuckoo>, flags![READONLY]).keys(READS).doc(
        "1.0.0",
        "key cursor",
        "Gives a cuckoo filter as bytes.",
    ),
];

const SERIES_RANGE: &str = "key from to [FILTER_BY_TS timestamp...] [FILTER_BY_VALUE <low high>] \
    [COUNT count] [ALIGN origin] [AGGREGATION <aggregator milliseconds> [BUCKETTIMESTAMP edge] [EMPTY]]";

pub(super) const SERIES: &[Command] = &[
    data("ts.add", -4, series::add, GROWS).keys(ADDS).doc(
        "1.0.0",
        "key timestamp amount [RETENTION milliseconds] [DUPLICATE_POLICY policy] [ON_DUPLICATE policy] [LABELS <label value>...]",
        "Adds a sample to a time series, made as asked if it is new.",
    ),
    data("ts.create", -2, series::create, GROWS).keys(ADDS).doc("1.0.0", "key [RETENTION milliseconds] [DUPLICATE_POLICY policy] [LABELS <label value>...]", "Makes a time series."),
    data("ts.del", 4, series::del, flags![WRITE]).keys(REMOVES).doc("1.6.0", "key from to", "Removes the samples between two times."),
    data("ts.get", -2, series::get, LOOKS).keys(READS).doc("1.0.0", "key", "Reads the newest sample."),
    data("ts.info", 2, series::info, LOOKS).keys(READS).doc("1.0.0", "key", "Describes a time series."),
    data("ts.madd", -4, series::madd, GROWS).keys(&[every(3, "RW insert")]).doc("1.0.0", "<key timestamp amount>...", "Adds samples to time series that exist."),
    data("ts.range", -4, series_range::range, flags![READONLY]).keys(READS).doc("1.0.0", SERIES_RANGE, "Reads or sums up samples, oldest first."),
    data("ts.revrange", -4, series_range::revrange, flags![READONLY]).keys(READS).doc("1.4.0", SERIES_RANGE, "Reads or sums up samples, newest first."),
];
