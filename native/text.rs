//! Texts as token ids, cut to a model's length. Only as much of a text is tokenised as that takes.

use tokenizers::utils::truncation::TruncationDirection;
use tokenizers::{Encoding, PostProcessor};

use crate::error::{Error, Result, require};
use crate::memory::Claim;

/// Few tokens are longer, on average.
const BYTES_PER_TOKEN: usize = 8;

/// A cut may change how this many words before it are split, as within `[SEP]`.
const UNSURE_WORDS: u32 = 8;

/// About what a tokenizer holds for each byte of its description.
const HELD_PER_BYTE: u128 = 16;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    _held: Claim,
}

pub struct Tokens {
    pub ids: Vec<u32>,
    pub types: Vec<u32>,
    pub is_truncated: bool,
}

impl Tokenizer {
    /// From a `tokenizer.json`, whose own truncation and padding play no part.
    pub fn new(description: &[u8]) -> Result<Self> {
        let _held = Claim::of(HELD_PER_BYTE * description.len() as u128)?;
        let mut inner = tokenizers::Tokenizer::from_bytes(description).map_err(refusal)?;
        inner.with_padding(None).with_truncation(None).map_err(refusal)?;
        Ok(Self { inner, _held })
    }

    /// At most `limit` tokens, with the special ones. A pair loses those of its longer text first.
    pub fn encode(
        &self,
        first: &str,
        second: Option<&str>,
        limit: usize,
        keeps_end: bool,
    ) -> Result<Tokens> {
        let processor = self.inner.get_post_processor();
        let special = processor.map_or(0, |own| own.added_tokens(second.is_some()));
        require!(limit > special, "a limit of {limit} tokens leaves no room for text");
        let room = limit - special;
        let read = |text| if keeps_end { self.whole(text) } else { self.leading(text, room) };
        let mut early = read(first)?;
        let mut late = second.map(read).transpose()?;
        if let (Some(text), Some(own)) = (second, &mut late)
            && early.len().min(own.len()) > room / 2
            && early.len().max(own.len()) > room
            && room % 2 == 1
        {
            // The odd token goes to the longer text, which only their whole lengths tell.
            (early, *own) = (self.whole(first)?, self.whole(text)?);
        }
        let lengths = [early.len(), late.as_ref().map_or(0, Encoding::len)];
        let kept = shares(lengths, room);
        cut(&mut early, kept[0], keeps_end);
        if let Some(own) = &mut late {
            cut(own, kept[1], keeps_end);
            own.set_type_ids(vec![1; own.len()]);
        }
        let joined = self.inner.post_process(early, late, true).map_err(refusal)?;
        let (ids, types) = (joined.get_ids().to_vec(), joined.get_type_ids().to_vec());
        Ok(Tokens { ids, types, is_truncated: kept != lengths })
    }

    /// Without the tokens' words and offsets.
    fn whole(&self, text: &str) -> Result<Encoding> {
        self.inner.encode_fast(text, false).map_err(refusal)
    }

    /// All of the text's tokens, or some of which more than the first `count` are final.
    fn leading(&self, text: &str, count: usize) -> Result<Encoding> {
        let mut bytes = (count + 1).saturating_mul(BYTES_PER_TOKEN);
        while let Some(end) = (bytes..text.len()).find(|&end| text.is_char_boundary(end)) {
            let tokens = self.inner.encode(&text[..end], false).map_err(refusal)?;
            let words = tokens.get_word_ids();
            if let (Some(Some(own)), Some(Some(last))) = (words.get(count), words.last())
                && own + UNSURE_WORDS <= *last
            {
                return Ok(tokens);
            }
            bytes *= 4;
        }
        self.whole(text)
    }
}

/// How many tokens of each text stay.
fn shares([first, second]: [usize; 2], room: usize) -> [usize; 2] {
    let shorter = first.min(second).min(room / 2);
    let longer = first.max(second).min(room - shorter);
    if first > second { [longer, shorter] } else { [shorter, longer] }
}

fn cut(tokens: &mut Encoding, count: usize, keeps_end: bool) {
    let side = if keeps_end { TruncationDirection::Left } else { TruncationDirection::Right };
    tokens.truncate(count, 0, side);
    tokens.take_overflowing();
}

fn refusal(cause: tokenizers::Error) -> Error {
    Error::Argument(format!("the tokenizer failed: {cause}"))
}
