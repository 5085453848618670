//! A layer's settings as named numbers, so that a new layer needs no new JNI signature.

use crate::error::{Error, Result, require};
use crate::simd::Activation;

#[derive(Clone, Debug)]
pub struct Options(Vec<(String, f64)>);

impl<N: Into<String>> FromIterator<(N, f64)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, f64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Options {
    pub fn find(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|(known, _)| known == name).map(|&(_, value)| value)
    }

    pub fn real(&self, name: &str) -> Result<f64> {
        self.find(name).ok_or_else(|| Error::Argument(format!("the option '{name}' is missing")))
    }

    /// An absent flag is off.
    pub fn flag(&self, name: &str) -> bool {
        self.find(name).is_some_and(|value| value != 0.0)
    }

    pub fn with(&self, name: &str, value: f64) -> Self {
        Self([(name.into(), value)].into_iter().chain(self.0.iter().cloned()).collect())
    }

    /// Those whose names start with `prefix`, without it.
    pub fn within(&self, prefix: &str) -> Self {
        self.0
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix(prefix)?, *value)))
            .collect()
    }

    /// A whole number that fits a JVM `Int`, so that the product of two cannot overflow.
    pub fn count(&self, name: &str) -> Result<usize> {
        let value = self.real(name)?;
        require!(
            (0.0..=f64::from(i32::MAX)).contains(&value) && value.fract() == 0.0,
            "the option '{name}' must be a whole number, but got {value}"
        );
        Ok(value as usize)
    }

    pub fn optional_count(&self, name: &str) -> Result<Option<usize>> {
        self.find(name).map(|_| self.count(name)).transpose()
    }

    /// A [`count`](Self::count) above zero.
    pub fn size(&self, name: &str) -> Result<usize> {
        let size = self.count(name)?;
        require!(size > 0, "the option '{name}' must be above 0");
        Ok(size)
    }

    /// An option's height and width: `{name}Height` and `{name}Width`.
    pub fn pair(&self, name: &str, read: fn(&Self, &str) -> Result<usize>) -> Result<[usize; 2]> {
        Ok([read(self, &format!("{name}Height"))?, read(self, &format!("{name}Width"))?])
    }

    /// The activation that the options name, if any.
    pub fn activation(&self) -> Activation {
        let named = [
            ("sigmoid", Activation::Sigmoid),
            ("tanh", Activation::Tanh),
            ("relu", Activation::Relu),
            ("gelu", Activation::Gelu),
            ("hardswish", Activation::Hardswish),
        ];
        let flagged = named.iter().find(|(name, _)| self.flag(name)).map(|pair| pair.1);
        flagged
            .or(self.find("negativeSlope").map(Activation::LeakyRelu))
            .unwrap_or(Activation::Identity)
    }
}
