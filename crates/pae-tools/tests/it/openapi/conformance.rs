//! Real documents, in `$PAE_DATA/openapi/NAME/openapi.*`. Nothing is called.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use pae_core::check_value;
use pae_tools::openapi::ApiConfig;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

#[derive(Deserialize)]
struct Outline {
    paths: HashMap<String, HashMap<String, IgnoredAny>>,
}

/// Counts a document's operations without the code under test.
fn count_operations(file: &Path) -> usize {
    const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];
    let text = fs::read_to_string(file).unwrap();
    let outline: Outline =
        serde_json::from_str(&text).unwrap_or_else(|_| serde_saphyr::from_str(&text).unwrap());
    outline.paths.values().flat_map(HashMap::keys).filter(|key| METHODS.contains(&key.as_str())).count()
}

#[tokio::test]
#[ignore = "needs the outside data; run `cargo xtask conformance DIR`"]
async fn real_documents_load_with_nearly_all_their_operations() {
    let data = Path::new(&std::env::var("PAE_DATA").expect("PAE_DATA names the folder of data sets"))
        .join("openapi");
    let folders = fs::read_dir(data).unwrap().map(|entry| entry.unwrap().path());
    let files = folders.flat_map(|folder| ["openapi.json", "openapi.yaml"].map(|name| folder.join(name)));
    let mut files: Vec<_> = files.filter(|file| file.is_file()).collect();
    files.sort();
    assert!(!files.is_empty());

    for file in files {
        let name = file.parent().unwrap().file_name().unwrap().to_string_lossy();
        let operations = count_operations(&file);
        let config = ApiConfig::new(file.to_str().unwrap(), "http://127.0.0.1");
        let tools = config.tools("api", Path::new(".")).await.unwrap();
        let share = 100.0 * tools.len() as f64 / operations as f64;
        println!("openapi: {name}: {} of {operations} operations are tools ({share:.1}%)", tools.len());

        let left_out = tools[0].spec().setup_notes[0].matches("\nleft out ").count();
        assert_eq!(tools.len() + left_out, operations, "{name}");
        assert!(tools.len() * 100 >= operations * 95, "{}", tools[0].spec().setup_notes[0]);
        let mut names = HashSet::new();
        for spec in tools.iter().map(|tool| tool.spec()) {
            assert!(spec.name.len() <= 64 && names.insert(&spec.name), "{}", spec.name);
            // A schema that does not compile would rule nothing out.
            for schema in [&spec.input_schema].into_iter().chain(&spec.output_schema) {
                let verdict = check_value(schema, &Value::Null).err().unwrap_or_default();
                assert!(!verdict.starts_with("the schema is invalid"), "{name}: {}: {verdict}", spec.name);
            }
        }
    }
}
