//! The manifest of an AOF.

use std::path::{Component, Path};

use lastwrite_format::aof::Manifest;

pub fn seeds() -> Vec<Vec<u8>> {
    [
        "file a.2.base.rdb seq 2 type b\nfile a.1.incr.aof seq 1 type h\nfile a.2.incr.aof seq 2 type i\n",
        "\u{feff}# note\r\n\r\ntype i seq 9223372036854775807 file \"a b\\x41\" startoffset 7",
    ]
    .map(Vec::from)
    .into()
}

pub fn check(input: &[u8]) {
    let Ok(manifest) = Manifest::parse(input) else { return };
    assert_eq!(Manifest::parse(&manifest.to_bytes()).as_ref(), Ok(&manifest));
    let (base, increment) = (manifest.next_base("a", true), manifest.next_increment("a"));
    for entry in manifest.base.iter().chain(&manifest.increments).chain(&manifest.history) {
        let components: Vec<_> = Path::new(&entry.name).components().collect();
        assert!(matches!(components[..], [Component::Normal(_)]), "{entry:?} leaves the folder");
        assert!(entry.name != base.name && entry.name != increment.name);
    }
}
