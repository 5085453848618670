//! The settings of a layer, a loss or a solver, as named numbers. They cross JNI in that form, so a
//! new kernel needs no new JNI signature.
//!
//! An absent flag is off, so a misspelt one would have no effect and give no error. To catch that,
//! each option records whether it has been read, and [`Options::read_all`] refuses any that was not.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result, require};
use crate::simd::Activation;

/// A list of named numbers. A flag is a number that is zero for off.
#[derive(Clone, Debug)]
pub struct Options(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    name: String,
    value: f64,
    /// Shared with the copies that `with` and `within` make, so that reading a copy counts too.
    was_read: Arc<AtomicBool>,
}

impl Entry {
    fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value, was_read: Arc::default() }
    }
}

impl<N: Into<String>> FromIterator<(N, f64)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, f64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| Entry::new(name, value)).collect())
    }
}

impl Options {
    /// Runs `create`, and fails if it succeeds without having read every option. `kernel` names what
    /// it creates, for the message. Its own errors come first, since it stops reading at one.
    pub fn read_all<V>(
        &self,
        kernel: impl Display,
        create: impl FnOnce(&Self) -> Result<V>,
    ) -> Result<V> {
        // A fused kernel gets the options of all its parts, so a name may repeat, with one value.
        for Entry { name, value, .. } in &self.0 {
            let first = self.peek(name).unwrap_or(*value);
            require!(
                first.to_bits() == value.to_bits(),
                "{kernel} got the option '{name}' twice, as {first} and {value}; give it one value"
            );
        }
        let fresh: Self = self.0.iter().map(|entry| (&entry.name, entry.value)).collect();
        let created = create(&fresh)?;
        let unread = fresh.0.iter().filter(|entry| !entry.was_read.load(Relaxed));
        let unread = Vec::from_iter(unread.map(|entry| format!("'{}'", entry.name)));
        require!(
            unread.is_empty(),
            "{kernel} does not read {}; correct each such option's name, or leave it out",
            unread.join(", ")
        );
        Ok(created)
    }

    /// An option's value, without counting as a read.
    fn peek(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|entry| entry.name == name).map(|entry| entry.value)
    }

    /// Counts an option as read, for a kernel that is right whatever its value.
    pub fn ignore(&self, name: &str) {
        for entry in self.0.iter().filter(|entry| entry.name == name) {
            entry.was_read.store(true, Relaxed);
        }
    }

    /// An option that may be absent.
    pub fn find(&self, name: &str) -> Option<f64> {
        self.ignore(name);
        self.peek(name)
    }

    /// An option that must be present.
    pub fn real(&self, name: &str) -> Result<f64> {
        self.find(name).ok_or_else(|| Error::Argument(format!("the option '{name}' is missing")))
    }

    /// Whether an option is present and not zero.
    pub fn flag(&self, name: &str) -> bool {
        self.find(name).is_some_and(|value| value != 0.0)
    }

    /// The choice whose flag is on, among flags that exclude each other. A second flag that is on
    /// has no effect, so it stays unread, and is refused.
    pub fn one_of<V: Copy>(&self, choices: &[(&str, V)]) -> Option<V> {
        let mut chosen = None;
        for &(name, choice) in choices {
            let is_surplus = chosen.is_some() && self.peek(name) != Some(0.0);
            if !is_surplus && self.flag(name) {
                chosen = Some(choice);
            }
        }
        chosen
    }

    /// A copy in which an option has this value, for a layer that is built from another.
    pub fn with(&self, name: &str, value: f64) -> Self {
        let others = self.0.iter().filter(|entry| entry.name != name).cloned();
        Self(others.chain([Entry::new(name, value)]).collect())
    }

    /// The options whose names start with `prefix`, with the prefix removed.
    pub fn within(&self, prefix: &str) -> Self {
        let renamed = |entry: &Entry| {
            Some(Entry { name: entry.name.strip_prefix(prefix)?.into(), ..entry.clone() })
        };
        Self(self.0.iter().filter_map(renamed).collect())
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

    /// The option `size`, for a layer that treats all of a row's elements alike. oneDNN needs the
    /// same row as `channels` by `pixels`, so those may be given too, and must then agree with it.
    pub fn row_size(&self) -> Result<usize> {
        let size = self.size("size")?;
        let shape = self.optional_count("channels")?.zip(self.optional_count("pixels")?);
        if let Some((channels, pixels)) = shape {
            require!(
                channels * pixels == size,
                "the option 'size' is {size}, but {channels} channels of {pixels} pixels were given"
            );
        }
        Ok(size)
    }

    /// The options `{name}Height` and `{name}Width`, each read by `read`.
    pub fn pair<V>(&self, name: &str, read: fn(&Self, &str) -> Result<V>) -> Result<[V; 2]> {
        Ok([read(self, &format!("{name}Height"))?, read(self, &format!("{name}Width"))?])
    }

    /// The activation that the options name, or the identity if they name none.
    pub fn activation(&self) -> Activation {
        let flags = [
            ("sigmoid", Activation::Sigmoid),
            ("tanh", Activation::Tanh),
            ("relu", Activation::Relu),
            ("gelu", Activation::Gelu),
            ("hardswish", Activation::Hardswish),
        ];
        self.one_of(&flags)
            .or_else(|| self.find("negativeSlope").map(Activation::LeakyRelu))
            .unwrap_or(Activation::Identity)
    }
}
