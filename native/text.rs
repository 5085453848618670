//! Turns texts into token ids with Hugging Face's `tokenizers`, truncated to a model's length.
//! Where the end of a long text is cut off, little more than the part that is kept is tokenised.

mod ascii;
pub mod builder;

use ascii::AsciiShortcut;
use tokenizers::utils::truncation::TruncationDirection;
use tokenizers::{Encoding, PostProcessor, Token};

use crate::error::{Error, Result, require};
use crate::memory::Claim;

/// A generous guess at the average length of a token, for choosing how much of a text to tokenise.
const BYTES_PER_TOKEN: usize = 8;

/// Cutting a text may change the tokens of this many words before the cut, for example when it falls
/// inside `[SEP]`.
const UNSTABLE_WORDS: u32 = 8;

/// A number of tokens that no text reaches.
const WHOLE_TEXT: usize = usize::MAX;

/// A tokenizer takes about this much memory for each byte of its `tokenizer.json`.
const MEMORY_PER_JSON_BYTE: u128 = 16;

/// A tokenizer whose memory counts towards the native limit.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    shortcut: Option<AsciiShortcut>,
    _memory: Claim,
}

/// The tokens of a text or of a pair. `types` is what `transformers` calls `token_type_ids`.
pub struct Tokens {
    pub ids: Vec<u32>,
    pub types: Vec<u32>,
    pub is_truncated: bool,
}

impl Tokenizer {
    /// Reads a `tokenizer.json`. Its settings for truncation and padding are ignored.
    pub fn new(json: &[u8]) -> Result<Self> {
        let _memory = Claim::of(MEMORY_PER_JSON_BYTE * json.len() as u128)?;
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(to_error)?;
        inner.with_padding(None).with_truncation(None).map_err(to_error)?;
        Ok(Self { shortcut: AsciiShortcut::of(&inner), inner, _memory })
    }

    /// Gives at most `limit` tokens, including the special ones. The longer text of a pair is
    /// truncated first, as by the `longest_first` strategy of `transformers`.
    pub fn encode(
        &self,
        first: &str,
        second: Option<&str>,
        limit: usize,
        truncates_left: bool,
    ) -> Result<Tokens> {
        let processor = self.inner.get_post_processor();
        let special = processor.map_or(0, |processor| processor.added_tokens(second.is_some()));
        require!(limit > special, "a limit of {limit} tokens leaves no room for text");
        let room = limit - special;
        let read = |text| self.read(text, if truncates_left { WHOLE_TEXT } else { room });
        let mut first_tokens = read(first)?;
        let mut pair = second.map(read).transpose()?;
        if let (Some(text), Some(second_tokens)) = (second, &mut pair)
            && first_tokens.len().min(second_tokens.len()) > room / 2
            && first_tokens.len().max(second_tokens.len()) > room
            && room % 2 == 1
        {
            // The odd token goes to the longer text, so both must be tokenised in full to compare them.
            (first_tokens, *second_tokens) =
                (self.read(first, WHOLE_TEXT)?, self.read(text, WHOLE_TEXT)?);
        }
        let lengths = [first_tokens.len(), pair.as_ref().map_or(0, Encoding::len)];
        let kept = kept_lengths(lengths, room);
        truncate(&mut first_tokens, kept[0], truncates_left);
        if let Some(second_tokens) = &mut pair {
            truncate(second_tokens, kept[1], truncates_left);
            second_tokens.set_type_ids(vec![1; second_tokens.len()]);
        }
        let joined = self.inner.post_process(first_tokens, pair, true).map_err(to_error)?;
        let (ids, types) = (joined.get_ids().to_vec(), joined.get_type_ids().to_vec());
        Ok(Tokens { ids, types, is_truncated: kept != lengths })
    }

    /// Tokenises the whole text, or enough of its start to give more than `count` tokens.
    fn read(&self, mut text: &str, count: usize) -> Result<Encoding> {
        let Some(shortcut) = &self.shortcut else { return self.encode_start(text, count) };
        let mut tokens = Vec::new();
        while !text.is_empty() && tokens.len() <= count {
            let [plain, other, rest] = shortcut.split(text);
            shortcut
                .tokenize(self.inner.get_model(), plain, count, &mut tokens)
                .map_err(to_error)?;
            if !other.is_empty() && tokens.len() <= count {
                // Only the ids are read, so the tokens need no text and no offsets.
                let with_id = |&id| Token::new(id, String::new(), (0, 0));
                tokens.extend(
                    self.encode_start(other, count - tokens.len())?.get_ids().iter().map(with_id),
                );
            }
            text = rest;
        }
        Ok(Encoding::from_tokens(tokens, 0))
    }

    /// Tokenises ever longer starts of the text, until more than `count` tokens are sure to be the
    /// same as those of the whole text.
    fn encode_start(&self, text: &str, count: usize) -> Result<Encoding> {
        let mut bytes = count.saturating_add(1).saturating_mul(BYTES_PER_TOKEN);
        while let Some(end) = (bytes..text.len()).find(|&end| text.is_char_boundary(end)) {
            let tokens = self.inner.encode(&text[..end], false).map_err(to_error)?;
            let words = tokens.get_word_ids();
            if let (Some(Some(word)), Some(Some(last))) = (words.get(count), words.last())
                && word + UNSTABLE_WORDS <= *last
            {
                return Ok(tokens);
            }
            bytes *= 4;
        }
        // This leaves out word ids and offsets, which saves time.
        self.inner.encode_fast(text, false).map_err(to_error)
    }
}

/// Divides `room` tokens between the two texts of a pair.
fn kept_lengths([first, second]: [usize; 2], room: usize) -> [usize; 2] {
    let shorter = first.min(second).min(room / 2);
    let longer = first.max(second).min(room - shorter);
    if first > second { [longer, shorter] } else { [shorter, longer] }
}

fn truncate(tokens: &mut Encoding, count: usize, truncates_left: bool) {
    let side = if truncates_left { TruncationDirection::Left } else { TruncationDirection::Right };
    tokens.truncate(count, 0, side);
    tokens.take_overflowing();
}

fn to_error(cause: tokenizers::Error) -> Error {
    Error::Argument(format!("the tokenizer failed: {cause}"))
}
