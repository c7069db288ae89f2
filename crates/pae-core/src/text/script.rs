//! The scripts in which splitting at spaces does not find the words.

use unicode_script::{Script, UnicodeScript};

/// Whether `c` is a letter of Chinese, Japanese or Korean.
pub fn is_cjk(c: char) -> bool {
    use Script::{Bopomofo, Han, Hangul, Hiragana, Katakana};

    // The extension also covers letters that scripts share, such as the long vowel mark of kana.
    let is_east_asian = |script| matches!(script, Bopomofo | Han | Hangul | Hiragana | Katakana);
    !c.is_ascii() && c.is_alphanumeric() && c.script_extension().iter().any(is_east_asian)
}

/// Whether `c` is of a script that puts no space between words, or, like Korean, before a word's particles.
pub fn is_unspaced(c: char) -> bool {
    use Script::{Khmer, Lao, Myanmar, Thai};

    !c.is_ascii() && (is_cjk(c) || matches!(c.script(), Khmer | Lao | Myanmar | Thai))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_are_told_apart_by_script() {
        for (text, cjk, unspaced) in
            [("杭𠮷々のコーｱ한", true, true), ("น้ำກ", false, true), ("aé7Жʼ。、 Ａ😀", false, false)]
        {
            text.chars().for_each(|c| assert_eq!((is_cjk(c), is_unspaced(c)), (cjk, unspaced), "{c}"));
        }
    }
}
