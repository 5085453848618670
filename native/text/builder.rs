//! Builds a tokenizer from a vocabulary and settings, as a tokenizer class of `transformers` does.
//!
//! The JVM reads a model's files and describes the tokenizer in a `TokenizerSpec`, whose Scala class
//! has the same fields. The result is saved as a `tokenizer.json` that needs no further settings.

use std::collections::HashSet;

use serde::Deserialize;
use tokenizers::decoders::wordpiece::WordPiece as WordPieceDecoder;
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::models::unigram::Unigram;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::{self, BertNormalizer, Lowercase, NormalizerWrapper};
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::whitespace::WhitespaceSplit;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::{AddedToken, Model, Tokenizer};

use super::{MEMORY_PER_JSON_BYTE, to_error};
use crate::error::Result;
use crate::memory::Claim;

/// `XLMRobertaTokenizer` always gives the unknown token this id.
const UNIGRAM_UNKNOWN_ID: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenizerSpec {
    pipeline: Pipeline,
    /// Tokens that are never split. Those outside the vocabulary get the next ids, in this order.
    added_tokens: Vec<AddedToken>,
    template: Option<Template>,
    /// Whether texts are lower-cased before all else, as `sentence-transformers` may ask.
    lowercase_first: bool,
}

/// The steps from a text to its tokens.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
enum Pipeline {
    /// As in BERT, DistilBERT and MPNet.
    WordPiece {
        vocabulary: Vocab,
        unknown_token: String,
        lowercase: bool,
        strip_accents: bool,
        split_chinese_characters: bool,
    },
    /// As in RoBERTa.
    ByteLevelBpe { vocabulary: Vocab, merges: Vec<(String, String)>, add_prefix_space: bool },
    /// As in XLM-R. The vocabulary has each piece with its log probability.
    Unigram {
        vocabulary: Vec<(String, f64)>,
        normalizer: Option<NormalizerWrapper>,
        add_prefix_space: bool,
    },
    /// The publisher's `tokenizer.json`, used as it is.
    Stored { tokenizer: Box<Tokenizer> },
}

/// The special tokens that go before and after each text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    start_token: String,
    end_token: String,
    /// Whether a pair is joined as in RoBERTa, with two separators and no token types.
    roberta_style: bool,
}

/// Takes a `TokenizerSpec` as JSON, and returns the text of a `tokenizer.json`.
pub fn build_tokenizer_json(spec: &[u8]) -> Result<String> {
    let _memory = Claim::of(MEMORY_PER_JSON_BYTE * spec.len() as u128)?;
    let build = || serde_json::from_slice::<TokenizerSpec>(spec)?.build()?.to_string(false);
    build().map_err(to_error)
}

impl TokenizerSpec {
    fn build(self) -> tokenizers::Result<Tokenizer> {
        let mut tokenizer = self.pipeline.build()?;
        // The crate saves one token for each id, so it would silently lose the others.
        let mut ids = HashSet::new();
        if let Some(id) =
            tokenizer.get_model().get_vocab().into_values().find(|&id| !ids.insert(id))
        {
            return Err(format!("two tokens of the vocabulary have the id {id}").into());
        }
        if self.lowercase_first {
            let steps = [Lowercase.into()].into_iter().chain(tokenizer.get_normalizer().cloned());
            tokenizer.with_normalizer(Some(normalizers::Sequence::new(steps.collect())))?;
        }
        tokenizer.add_tokens(self.added_tokens)?;
        if let Some(Template { start_token, end_token, roberta_style }) = self.template {
            let with_id = |token: String| match tokenizer.token_to_id(&token) {
                Some(id) => Ok((token, id)),
                None => Err(format!("the vocabulary lacks the special token '{token}'")),
            };
            let (start, end) = (with_id(start_token)?, with_id(end_token)?);
            if roberta_style {
                let processor = RobertaProcessing::new(end, start).add_prefix_space(false);
                tokenizer.with_post_processor(Some(processor));
            } else {
                tokenizer.with_post_processor(Some(BertProcessing::new(end, start)));
            }
        }
        Ok(tokenizer)
    }
}

impl Pipeline {
    fn build(self) -> tokenizers::Result<Tokenizer> {
        match self {
            Self::WordPiece {
                vocabulary,
                unknown_token,
                lowercase,
                strip_accents,
                split_chinese_characters,
            } => {
                let model = WordPiece::builder().vocab(vocabulary).unk_token(unknown_token);
                let normalizer = BertNormalizer::new(
                    true,
                    split_chinese_characters,
                    Some(strip_accents),
                    lowercase,
                );
                let mut tokenizer = Tokenizer::new(model.build()?);
                tokenizer
                    .with_normalizer(Some(normalizer))?
                    .with_pre_tokenizer(Some(BertPreTokenizer))
                    .with_decoder(Some(WordPieceDecoder::default()));
                Ok(tokenizer)
            }
            Self::ByteLevelBpe { vocabulary, merges, add_prefix_space } => {
                let model = BPE::builder().vocab_and_merges(vocabulary, merges);
                let bytes = ByteLevel::default().add_prefix_space(add_prefix_space);
                let mut tokenizer = Tokenizer::new(model.build()?);
                tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
                Ok(tokenizer)
            }
            Self::Unigram { vocabulary, normalizer, add_prefix_space } => {
                let model = Unigram::from(vocabulary, Some(UNIGRAM_UNKNOWN_ID), false)?;
                let scheme =
                    if add_prefix_space { PrependScheme::Always } else { PrependScheme::Never };
                let spaces = Metaspace::new('▁', scheme, true);
                let splitter = Sequence::new(vec![WhitespaceSplit.into(), spaces.clone().into()]);
                let mut tokenizer = Tokenizer::new(model);
                tokenizer
                    .with_normalizer(normalizer)?
                    .with_pre_tokenizer(Some(splitter))
                    .with_decoder(Some(spaces));
                Ok(tokenizer)
            }
            Self::Stored { tokenizer } => Ok(*tokenizer),
        }
    }
}
