use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_module_imports_one_that_is_listed_after_it() {
    let lib = fs::read_to_string("src/lib.rs").unwrap();
    let layers = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let layers: Vec<_> = layers.filter(|layer| *layer != "tests").collect();
    assert_eq!(layers.last(), Some(&"node"));
    for (index, layer) in layers.iter().enumerate() {
        for path in sources(&Path::new("src").join(layer)) {
            let source = fs::read_to_string(&path).unwrap();
            let (code, _) = source.split_once("#[cfg(test)]").unwrap_or((&source, ""));
            assert!(!code.contains("super::super"), "{} leaves its layer", path.display());
            for import in code.split("crate::").skip(1) {
                let name = import.split(|it: char| !it.is_alphanumeric()).next().unwrap();
                assert!(layers[..=index].contains(&name), "{} imports {name}", path.display());
            }
        }
    }
}
