//! A shortcut through BERT's tokenizer for the parts of a text that are plain ASCII.
//!
//! The `tokenizers` crate tracks where each character came from, through every step. That takes a
//! twentieth of a small model's time in int8. For plain ASCII, BERT's steps only lower-case the text
//! and split it at spaces and punctuation, so the words can go straight to the crate's vocabulary.

use tokenizers::normalizers::NormalizerWrapper;
use tokenizers::pre_tokenizers::PreTokenizerWrapper;
use tokenizers::{Model, ModelWrapper, Token, Tokenizer};

/// No step of BERT's tokenizer looks across these characters, and they give no tokens.
const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];

/// Finds and tokenises the plain parts of a text.
pub struct AsciiShortcut {
    /// For each byte, whether it is a space, or is printable and starts no added token.
    is_plain: [bool; 256],
    lowercases: bool,
}

impl AsciiShortcut {
    /// Returns `None` unless the shortcut gives the same tokens as `tokenizer`.
    pub fn of(tokenizer: &Tokenizer) -> Option<Self> {
        let (
            Some(NormalizerWrapper::BertNormalizer(normalizer)),
            Some(PreTokenizerWrapper::BertPreTokenizer(_)),
            ModelWrapper::WordPiece(_),
        ) = (tokenizer.get_normalizer(), tokenizer.get_pre_tokenizer(), tokenizer.get_model())
        else {
            return None;
        };
        let mut is_plain = std::array::from_fn(|byte| {
            (byte as u8).is_ascii_graphic() || SPACES.contains(&char::from(byte as u8))
        });
        // Added tokens, such as `[SEP]`, are matched before a text is split. They are easy to leave
        // to the crate if they start with punctuation, which has no case, and span no spaces.
        for added in tokenizer.get_added_vocabulary().get_vocab().keys() {
            let first = added.bytes().next().filter(u8::is_ascii_punctuation)?;
            if !added.bytes().all(|byte| byte.is_ascii_graphic()) {
                return None;
            }
            is_plain[usize::from(first)] = false;
        }
        Some(Self { is_plain, lowercases: normalizer.lowercase })
    }

    /// Cuts a text at spaces, into a plain start, the words after it that are not plain, and the
    /// rest. Any of the three may be empty.
    pub fn split<'a>(&self, text: &'a str) -> [&'a str; 3] {
        let is_plain = |word: &&str| word.bytes().all(|byte| self.is_plain[usize::from(byte)]);
        let words = |text: &'a str| text.split_inclusive(SPACES);
        let (plain, rest) = text.split_at(words(text).take_while(is_plain).map(str::len).sum());
        let other_len = words(rest).take_while(|word| !is_plain(word)).map(str::len).sum();
        [plain, &rest[..other_len], &rest[other_len..]]
    }

    /// Appends the tokens of a `plain` text. It stops early once there are more than `count`.
    pub fn tokenize(
        &self,
        model: &ModelWrapper,
        plain: &str,
        count: usize,
        tokens: &mut Vec<Token>,
    ) -> tokenizers::Result<()> {
        let mut word = String::new();
        // Each mark of punctuation is a word of its own.
        let in_one_word = |a: &u8, b: &u8| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric();
        for bytes in plain.as_bytes().chunk_by(in_one_word) {
            if tokens.len() > count {
                break;
            }
            if bytes[0].is_ascii_graphic() {
                word.clear();
                word.extend(bytes.iter().copied().map(char::from));
                if self.lowercases {
                    word.make_ascii_lowercase();
                }
                tokens.append(&mut model.tokenize(&word)?);
            }
        }
        Ok(())
    }
}
