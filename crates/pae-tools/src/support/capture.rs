//! A child's output, kept in bounded memory: its start, its end, and a count of what lay between.

use std::collections::VecDeque;

use pae_core::text::Secrets;
use tokio::io::{AsyncRead, AsyncReadExt};

/// The two ends of a stream.
pub(crate) struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Capture {
    /// Keeps at most `limit` bytes.
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        // The end gets the larger share: it is where programs say why they stopped.
        let (head, tail) = bytes.split_at(bytes.len().min(self.limit / 3 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = (self.head.len() + self.tail.len()).saturating_sub(self.limit);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.dropped > 0
    }

    /// What was kept, without secrets, and with a line that marks any cut.
    pub(crate) fn text(&self, secrets: &Secrets) -> String {
        self.ends(self.limit, secrets)
    }

    /// Like [`text`](Self::text), cut further to about `limit` bytes.
    pub(crate) fn ends(&self, limit: usize, secrets: &Secrets) -> String {
        let kept: Vec<u8> = self.head.iter().chain(&self.tail).copied().collect();
        let limit = limit.min(self.limit);
        if !self.is_cut() && kept.len() <= limit {
            return secrets.redact(&String::from_utf8_lossy(&kept));
        }
        let excess = kept.len() - limit;
        let (head, tail) = (&kept[..limit / 3], &kept[limit / 3 + excess..]);
        let (head, tail) = secrets.redact_around_cut(
            String::from_utf8_lossy(head).trim_end_matches(char::REPLACEMENT_CHARACTER),
            String::from_utf8_lossy(tail).trim_start_matches(char::REPLACEMENT_CHARACTER),
        );
        format!("{head}\n[… {} bytes left out …]\n{tail}", self.dropped + excess)
    }
}

/// Reads a pipe to its end, so that the writer never blocks.
pub(crate) async fn drain(pipe: Option<impl AsyncRead + Unpin>, mut sink: impl FnMut(&[u8])) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        sink(&buffer[..count]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_are_kept_and_characters_stay_whole() {
        let mut capture = Capture::new(12);
        let none = Secrets::default();
        "杭州天气".bytes().for_each(|byte| capture.push(&[byte]));
        assert_eq!(capture.text(&none), "杭州天气");
        assert_eq!(capture.ends(9, &none), "杭\n[… 3 bytes left out …]\n天气");
        capture.push("晴朗".as_bytes());
        assert_eq!(capture.text(&none), "杭\n[… 6 bytes left out …]\n晴朗");
    }
}
