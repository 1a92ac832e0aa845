//! Checks that every connector read from a description serializes to a valid config, and that the
//! config is unchanged by a round trip.
#![no_main]

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::describe::Description;

const WHEEL: &str = "a-1.0.dist-info/METADATA";

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let (folder, limits) = (tempfile::tempdir().unwrap(), Limits::default());
    for name in ["server.py", "index.js"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    for name in [
        "connector.toml",
        "mcp.json",
        "package.json",
        "pyproject.toml",
        "other.json",
        "other.toml",
        WHEEL,
    ] {
        let file = folder.path().join(name);
        if name == WHEEL {
            std::fs::create_dir(file.parent().unwrap()).unwrap();
            std::fs::write(file.with_file_name("entry_points.txt"), content).unwrap();
        }
        std::fs::write(&file, content).unwrap();
        let read = match name.starts_with("other") {
            true => Description::read_file(&file, "", &limits),
            false => Description::read(folder.path(), &limits),
        };
        match read {
            Ok(Description { connector, .. }) => {
                let config = connector.to_config();
                assert_eq!(Connector::from_config(&config).unwrap().to_config(), config);
            }
            Err(diagnostic) => {
                let place = name.trim_end_matches("METADATA");
                assert!(diagnostic.to_string().contains(place), "{diagnostic}");
            }
        }
        std::fs::remove_file(file).unwrap();
    }
});
