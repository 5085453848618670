//! The moments (mean and variance) that a batch norm normalises with, and the running moments in
//! its state. The state has the means, then the unbiased variances and, for a cumulative average,
//! the number of values that they cover.

use crate::error::Result;
use crate::layers::Options;
use crate::memory::Buffer;
use crate::simd::Real;

/// The moments of the current pass, and the rule that updates the running ones.
pub struct Moments {
    /// The means, then the variances, of the latest forward pass.
    pub values: Buffer<f64>,
    channels: usize,
    /// `None` means a cumulative average, in which each batch counts by its number of values.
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

    /// The values that the layer keeps in the network's state.
    pub fn state_len(&self) -> usize {
        self.values.len() + usize::from(self.momentum.is_none())
    }

    /// Uses the running moments for this pass.
    pub fn use_running(&mut self, state: &[f64]) {
        self.values.copy_from_slice(&state[..2 * self.channels]);
    }

    /// Handles a training batch that has only one value in each channel.
    pub fn use_single_value<T: Real>(&mut self, x: &[T], state: &mut [f64]) {
        self.values.fill(0.0);
        self.values.iter_mut().zip(x).for_each(|(mean, x)| *mean = x.widen());
        self.update_running(1.0, state);
    }

    /// Merges the batch's moments, computed from `count` values in each channel, into the running
    /// ones.
    pub fn update_running(&mut self, count: f64, state: &mut [f64]) {
        let (means, rest) = state.split_at_mut(self.channels);
        let (variances, seen) = rest.split_at_mut(self.channels);
        let before = seen.first().copied().unwrap_or(0.0);
        // A single value has no variance, so it is merged only into a cumulative average that
        // already has values.
        let is_merged = count > 1.0 || before > 0.0;
        let (batch_means, batch_variances) = self.values.split_at_mut(self.channels);
        for (channel, (mean, variance)) in means.iter_mut().zip(variances).enumerate() {
            let batch_mean = batch_means[channel];
            let squares = batch_variances[channel] * count;
            if count == 1.0 {
                // Its own moments would normalise a single value to zero and give it no gradient,
                // so it uses the running ones.
                batch_means[channel] = *mean;
                batch_variances[channel] = *variance;
            }
            if !is_merged {
                continue;
            }
            let delta = batch_mean - *mean;
            let unbiased = squares / (count - 1.0);
            if let Some(momentum) = self.momentum {
                *mean += momentum * delta;
                *variance += momentum * (unbiased - *variance);
            } else if before == 0.0 {
                *mean = batch_mean;
                *variance = unbiased;
            } else {
                let total = before + count;
                let total_squares =
                    *variance * (before - 1.0) + squares + delta * delta * before * count / total;
                *mean += delta * count / total;
                *variance = total_squares / (total - 1.0);
            }
        }
        seen.iter_mut().filter(|_| is_merged).for_each(|seen| *seen += count);
    }
}
