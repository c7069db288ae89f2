//! Stores what long texts have in common once: prompts, large parameters and planners' states.
//!
//! A text is cut where its content says, so two texts that share a stretch share its pieces wherever it stands. A
//! piece is written out the first time, which gives it the next number, and is referred to by that number afterwards.
//! A conversation that grows a little each round repeats a long list of such numbers, so that list is a text in its turn.

use std::sync::Arc;

use fastcdc::v2020::{AVERAGE_MIN, FastCDC, MAXIMUM_MIN, MINIMUM_MIN};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    abridge,
    value::{null, size_up_to},
};

/// A value up to this many bytes of JSON is journaled as it is.
const SMALL: usize = 1024;

/// Once the values of a run have repeated this many bytes, it keeps only a summary of each further repeat at hand.
/// Parsed JSON cannot share its parts, and takes about ten times the room of its text.
const MOST_REPEATED: usize = 1 << 20;

const SUMMARY_BYTES: usize = 400;

/// More references than this in a row are stored as a text.
const MOST_REFERENCES: usize = 16;

/// The pieces that a run has stored.
#[derive(Default)]
pub(super) struct Pieces {
    pieces: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, usize>,
    repeated_bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Text(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    New(Arc<str>),
    /// The pieces with the numbers from the first up to the second.
    Known(usize, usize),
    /// The JSON of many `Known` parts.
    Listed {
        list: Text,
    },
}

/// A JSON value as a run keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Stored {
    Packed(Arc<Packed>),
    Whole(Arc<Value>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Packed {
    /// No whole value has a field of this name.
    #[serde(rename = "$pae.pieces")]
    text: Text,
    bytes: usize,
    /// What reports show in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    summary: Option<Arc<Value>>,
}

impl Pieces {
    pub(super) fn encode(&self, text: &str) -> Text {
        let (mut parts, mut start) = (Vec::new(), 0);
        for chunk in FastCDC::new(text.as_bytes(), MINIMUM_MIN, AVERAGE_MIN, MAXIMUM_MIN) {
            let end = text.floor_char_boundary(chunk.offset + chunk.length);
            let piece = &text[std::mem::replace(&mut start, end)..end];
            match parts.last_mut() {
                Some(Part::Known(_, next)) if self.pieces.get(*next).is_some_and(|next| **next == *piece) => {
                    *next += 1
                }
                _ => parts.push(match self.numbers.get(piece) {
                    Some(&number) => Part::Known(number, number + 1),
                    None => Part::New(piece.into()),
                }),
            }
        }
        let runs = parts.chunk_by(|a, b| matches!((a, b), (Part::Known(..), Part::Known(..))));
        Text(runs.flat_map(|run| self.shorten(run)).collect())
    }

    fn shorten(&self, run: &[Part]) -> Vec<Part> {
        if run.len() <= MOST_REFERENCES {
            return run.to_vec();
        }
        vec![Part::Listed { list: self.encode(&serde_json::to_string(run).unwrap_or_default()) }]
    }

    pub(super) fn add(&mut self, text: &Text) {
        for piece in text.new_pieces() {
            self.numbers.entry(piece.clone()).or_insert(self.pieces.len());
            self.pieces.push(piece.clone());
        }
    }

    /// `None` if the journal is damaged.
    pub(super) fn decode(&self, text: &Text) -> Option<String> {
        Some(self.pieces_of(text)?.into_iter().flatten().map(|piece| &**piece).collect())
    }

    /// Whether every piece that a value refers to exists.
    pub(super) fn can_decode(&self, value: Option<&Stored>) -> bool {
        let Some(Stored::Packed(packed)) = value else { return true };
        self.pieces_of(&packed.text).is_some()
    }

    fn pieces_of<'a>(&'a self, text: &'a Text) -> Option<Vec<&'a [Arc<str>]>> {
        let mut found = Vec::new();
        for part in &text.0 {
            match part {
                Part::New(piece) => found.push(std::slice::from_ref(piece)),
                Part::Known(start, end) => found.push(self.pieces.get(*start..*end)?),
                Part::Listed { list } => {
                    for (start, end) in serde_json::from_str::<Vec<_>>(&self.decode(list)?).ok()? {
                        found.push(self.pieces.get(start..end)?);
                    }
                }
            }
        }
        Some(found)
    }

    /// What to journal of a value.
    pub(super) fn pack(&self, value: Arc<Value>) -> Stored {
        if size_up_to(&value, SMALL) <= SMALL && value.get("$pae.pieces").is_none() {
            return Stored::Whole(value);
        }
        let json = serde_json::to_string(&*value).unwrap_or_default();
        let mut packed = Packed { text: self.encode(&json), bytes: json.len(), summary: None };
        if self.repeated_bytes > MOST_REPEATED && packed.repeated_bytes() > packed.bytes / 2 {
            packed.summary = Some(summary(&value));
        }
        Stored::Packed(Arc::new(packed))
    }

    /// Takes in the parameters of a call, and gives what the run is to keep of them.
    pub(super) fn add_params(&mut self, params: &Stored) -> Stored {
        let Stored::Packed(packed) = params else { return params.clone() };
        self.add(&packed.text);
        self.repeated_bytes += packed.repeated_bytes();
        if packed.summary.is_some() { params.clone() } else { Stored::Whole(self.unpack(params)) }
    }

    /// Takes in a value that is unpacked only when it is needed.
    pub(super) fn add_value(&mut self, value: &Stored) {
        if let Stored::Packed(packed) = value {
            self.add(&packed.text);
        }
    }

    pub(super) fn unpack(&self, value: &Stored) -> Arc<Value> {
        match value {
            Stored::Whole(value) => value.clone(),
            Stored::Packed(packed) => self
                .decode(&packed.text)
                .and_then(|json| serde_json::from_str(&json).ok())
                .unwrap_or_else(null),
        }
    }
}

impl Text {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn new_pieces(&self) -> Vec<&Arc<str>> {
        let new = self.0.iter().flat_map(|part| match part {
            Part::New(piece) => vec![piece],
            Part::Known(..) => Vec::new(),
            Part::Listed { list } => list.new_pieces(),
        });
        new.collect()
    }
}

impl Packed {
    fn repeated_bytes(&self) -> usize {
        self.bytes.saturating_sub(self.text.new_pieces().iter().map(|piece| piece.len()).sum())
    }
}

impl Stored {
    /// The value, or its summary if only that is at hand.
    pub(super) fn shown(&self) -> Arc<Value> {
        match self {
            Self::Whole(value) => value.clone(),
            Self::Packed(packed) => packed.summary.clone().unwrap_or_else(null),
        }
    }

    pub(super) fn is_packed(&self) -> bool {
        matches!(self, Self::Packed(_))
    }

    /// Its size as JSON if it is packed, and else 0.
    pub(super) fn packed_size(&self) -> usize {
        if let Self::Packed(packed) = self { packed.bytes } else { 0 }
    }
}

pub(super) fn summary(value: &Value) -> Arc<Value> {
    Arc::new(abridge(value, SUMMARY_BYTES).into_owned())
}

/// About the size of a value as JSON if that is large, and else 0.
pub(super) fn large_size(value: &Value) -> usize {
    Some(size_up_to(value, usize::MAX)).filter(|size| *size > SMALL).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Journals a value and reads it back. Gives the size of what was journaled.
    fn round_trip(pieces: &mut Pieces, value: Value) -> usize {
        let journaled = serde_json::to_string(&pieces.pack(Arc::new(value.clone()))).unwrap();
        let kept = pieces.add_params(&serde_json::from_str(&journaled).unwrap());
        assert_eq!(*pieces.unpack(&kept), value);
        journaled.len()
    }

    #[test]
    fn what_values_share_is_stored_once_wherever_it_stands() {
        let mut random = fastrand::Rng::with_seed(1);
        let text: String = (0..30_000).map(|_| random.choice(['a', 'é', '天', '"', '🙂']).unwrap()).collect();
        let rows = Vec::from_iter((0..3000).map(|id| json!({"id": id, "total": 1.5})));
        for shared in [json!(text), json!(rows), json!(vec!["the same"; 9000])] {
            let mut pieces = Pieces::default();
            assert!(round_trip(&mut pieces, json!({"shared": shared})) > 50_000);
            for n in [1, 22, 333] {
                let size = round_trip(&mut pieces, json!({"before": n, "shared": shared, "after": n}));
                assert!(size < 5000, "{size}");
            }
        }
    }

    #[test]
    fn a_round_of_a_long_conversation_takes_about_the_room_of_an_early_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut pieces, mut conversation) = (Pieces::default(), String::new());
        let sizes = Vec::from_iter((0..500).map(|_| {
            conversation.extend((0..400).map(|_| random.alphanumeric()));
            round_trip(&mut pieces, json!(conversation))
        }));
        let (early, late): (usize, usize) = (sizes[50..100].iter().sum(), sizes[450..].iter().sum());
        assert!(late < early * 3 / 2, "{early} bytes, and then {late}");
    }

    #[test]
    fn a_damaged_list_of_references_is_noticed() {
        for list in ["[[0,1]]", "[[0,", r#"["text"]"#] {
            let value = serde_json::from_value(json!({"$pae.pieces": [{"list": [list]}], "bytes": 1}));
            assert!(!Pieces::default().can_decode(Some(&value.unwrap())), "{list}");
        }
    }

    #[test]
    fn a_value_that_looks_packed_comes_back_as_it_was() {
        round_trip(&mut Pieces::default(), json!({"$pae.pieces": ["1"], "bytes": 1}));
    }
}
