//! The small decisions of decoding: which token, whether the model is going in circles, and when bytes are text.

/// A cycle counts as a loop once it has come round this often, over this many tokens.
const LOOP_ROUNDS: usize = 3;
const LOOP_TOKENS: usize = 48;

/// The likeliest token, or above temperature zero a random one. `None` if all are ruled out.
pub(super) fn sample(logits: &[f32], temperature: f32, random: &mut fastrand::Rng) -> Option<u32> {
    // The largest of the logits with Gumbel noise is a sample from their softmax.
    let mut noise = || if temperature > 0.0 { -temperature * (-random.f64().ln()).ln() as f32 } else { 0.0 };
    let possible = (0..).zip(logits).filter(|(_, logit)| logit.is_finite());
    let scores = possible.map(|(token, logit)| (token, logit + noise()));
    scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(token, _)| token)
}

/// A cycle at the end of a reply.
#[derive(Debug, PartialEq)]
pub(super) struct Loop {
    /// Where its first round begins.
    pub(super) start: usize,
    pub(super) period: usize,
}

/// The loop that `reply` has fallen into, unless it is copying repetitive text from `prompt`.
///
/// A penalty on repeated tokens would be simpler, but it bends the digits and names that answers are made of.
pub(super) fn find_loop(reply: &[u32], prompt: &[u32]) -> Option<Loop> {
    (1..=reply.len() / LOOP_ROUNDS).find_map(|period| {
        let echoed =
            reply.iter().rev().zip(reply.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
        let span = echoed + period;
        if span < LOOP_TOKENS.max(LOOP_ROUNDS * period) {
            return None;
        }
        // The first and last tokens of a copy may be cut differently from the original's.
        let start = reply.len() - span;
        let core = &reply[start + 1..reply.len() - 1];
        (!prompt.windows(core.len()).any(|window| window == core)).then_some(Loop { start, period })
    })
}

/// Takes the text from the front of `bytes`, and leaves a character that is still incomplete.
pub(super) fn take_text(bytes: &mut Vec<u8>) -> String {
    let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let rest = bytes.split_off(bytes.len() - unfinished);
    String::from_utf8_lossy(&std::mem::replace(bytes, rest)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampling_follows_the_softmax_and_never_takes_a_ruled_out_token() {
        let logits = [f32::NEG_INFINITY, 0.0, 3f32.ln(), f32::NAN];
        let random = &mut fastrand::Rng::with_seed(1);
        assert_eq!(sample(&logits, 0.0, random), Some(2));
        let mut counts = [0; 4];
        (0..4000).for_each(|_| counts[sample(&logits, 1.0, random).unwrap() as usize] += 1);
        assert!(matches!(counts, [0, 900..1100, _, 0]), "{counts:?}");
        assert_eq!(sample(&logits[..1], 0.0, random), None);
    }

    #[test]
    fn loops_are_found_and_copies_are_not() {
        let sentence: Vec<u32> = (10..30).collect();
        let looping = [vec![1, 2], sentence.repeat(3)].concat();
        assert_eq!(find_loop(&looping, &[]), Some(Loop { start: 2, period: 20 }));
        assert_eq!(find_loop(&looping[..61], &[]), None);
        assert_eq!(find_loop(&looping, &sentence.repeat(4)), None);
        assert_eq!(find_loop(&[0; 20], &[]), None, "a number may have many zeros");
    }

    #[test]
    fn a_character_split_over_tokens_stays_whole() {
        let mut pending = Vec::new();
        let pieces = "杭州".bytes().map(|byte| {
            pending.push(byte);
            take_text(&mut pending)
        });
        assert_eq!(pieces.collect::<Vec<_>>(), ["", "", "杭", "", "", "州"]);
    }
}
