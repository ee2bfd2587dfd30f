//! The folders of `src/` import in one direction: down the list in `src/lib.rs`.

use std::fs;
use std::path::Path;

/// The modules that `lib.rs` declares, from the top.
fn layers(lib: &str) -> Vec<&str> {
    let declared = lib.lines().map(|line| line.trim_start_matches("pub "));
    declared
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))
        .collect()
}

/// The first segment of every path that starts at `crate`, in braces or not.
fn imports(source: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for path in source.split("crate::").skip(1) {
        let (mut depth, mut is_first) = (0, true);
        for token in path.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            let word = token.trim_end_matches(|c: char| !c.is_alphanumeric());
            if is_first && !word.is_empty() {
                found.push(word);
                is_first = false;
            }
            match token.chars().last() {
                Some('{') if depth > 0 || word.is_empty() => depth += 1,
                Some('}') if depth > 0 => depth -= 1,
                Some(',') if depth == 1 => is_first = true,
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    found
}

/// The text of every file under `path`.
fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn imports_are_found_at_any_depth_of_braces() {
    let source = "use crate::{\n api::{Code, tls},\n disk,\n};\nuse crate::reader::{Pin, Reader};";
    assert_eq!(imports(source), ["api", "disk", "reader"]);
}

#[test]
fn each_folder_imports_only_those_below_it_and_the_server_never_the_client() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = sources(&src.join("lib.rs"));
    let layers = layers(&lib);
    assert!(layers.contains(&"server") && layers.contains(&"fetch"));
    for (height, &layer) in layers.iter().enumerate() {
        if !src.join(layer).is_dir() {
            continue;
        }
        for import in imports(&sources(&src.join(layer))) {
            // What `lib.rs` re-exports is for the command line and for other crates.
            let allowed = layer == "cli" || layers[height..].contains(&import);
            let crosses = (layer, import) == ("server", "fetch");
            assert!(allowed && !crosses, "{layer} imports {import}");
        }
    }
}
