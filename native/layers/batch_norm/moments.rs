//! The moments that a batch norm normalises with, and the running ones in its state: the means,
//! the unbiased variances and, when every batch is kept, the count of values that they cover.

use crate::error::Result;
use crate::layers::Options;
use crate::memory::Buffer;
use crate::simd::Real;

pub struct Moments {
    /// The means, then the variances, of the latest forward pass.
    pub values: Buffer<f64>,
    channels: usize,
    /// Without one, the running moments weigh every batch by its rows.
    momentum: Option<f64>,
}

impl Moments {
    pub fn new(options: &Options) -> Result<Self> {
        let channels = options.size("channels")?;
        let momentum = (!options.flag("keepsBatches")).then(|| options.real("momentum"));
        Ok(Self {
            values: Buffer::zeroed(2 * channels)?,
            channels,
            momentum: momentum.transpose()?,
        })
    }

    pub fn state_len(&self) -> usize {
        self.values.len() + usize::from(self.momentum.is_none())
    }

    /// Takes the running moments.
    pub fn recall(&mut self, state: &[f64]) {
        self.values.copy_from_slice(&state[..2 * self.channels]);
    }

    /// For a training batch of one value a channel.
    pub fn take_lone_value<T: Real>(&mut self, x: &[T], state: &mut [f64]) {
        self.values.fill(0.0);
        self.values.iter_mut().zip(x).for_each(|(mean, x)| *mean = x.widen());
        self.remember(1.0, state);
    }

    /// Merges `values`, measured on `count` values a channel, into the running ones.
    pub fn remember(&mut self, count: f64, state: &mut [f64]) {
        let (means, rest) = state.split_at_mut(self.channels);
        let (variances, seen) = rest.split_at_mut(self.channels);
        let before = seen.first().copied().unwrap_or(0.0);
        // A lone value has no variance, so it counts only where it can join others.
        let counts = count > 1.0 || before > 0.0;
        let (batch_means, batch_variances) = self.values.split_at_mut(self.channels);
        for (channel, (mean, variance)) in means.iter_mut().zip(variances).enumerate() {
            let batch_mean = batch_means[channel];
            let squares = batch_variances[channel] * count;
            if count == 1.0 {
                // Its own moments would normalise it to zero, and pass no gradient on.
                batch_means[channel] = *mean;
                batch_variances[channel] = *variance;
            }
            if !counts {
                continue;
            }
            let gap = batch_mean - *mean;
            let unbiased = squares / (count - 1.0);
            if let Some(share) = self.momentum {
                *mean += share * gap;
                *variance += share * (unbiased - *variance);
            } else if before == 0.0 {
                *mean = batch_mean;
                *variance = unbiased;
            } else {
                let total = before + count;
                let all = *variance * (before - 1.0) + squares + gap * gap * before * count / total;
                *mean += gap * count / total;
                *variance = all / (total - 1.0);
            }
        }
        seen.iter_mut().filter(|_| counts).for_each(|seen| *seen += count);
    }
}
