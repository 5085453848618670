//! The element-wise sum of several inputs, as in a residual connection, with an optional
//! activation: `y = activation(x₁ + x₂ + …)`.

use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, PerInput, Sizes, Workspace,
    forward_in_any_element, kept,
};
use crate::cpu::{ELEMENT_WORK, SharedSlice, pieces, read_ahead};
use crate::error::{Result, require};
use crate::simd::{Activation, Element, Real, specialise, with_simd};

const MAX_INPUTS: usize = 1 << 16;
/// The backward pass writes this many elements to every input's gradient before it goes on, so that
/// what it reads stays in the cache.
const STRETCH: usize = 256;

pub struct Sum {
    inputs: usize,
    size: usize,
    activation: Activation,
}

impl Sum {
    pub fn new(options: &Options) -> Result<Self> {
        let inputs = options.size("inputs")?;
        require!(inputs <= MAX_INPUTS, "a sum takes up to {MAX_INPUTS} inputs; nest several");
        Ok(Self { inputs, size: options.row_size()?, activation: options.activation() })
    }

    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let cpu = &workspace.cpu;
        let inputs = Input::all_dense(pass.inputs)?;
        let share = cpu.items_per_thread(pass.output.len(), ELEMENT_WORK);
        cpu.for_each(pass.output.chunks_mut(share).enumerate(), |(part, y)| {
            with_simd!(cpu.isa, T, |s| specialise!(self.activation, |known| {
                for at in s.offsets(y.len()) {
                    let mut sum = s.constant(0.0);
                    for x in &inputs {
                        read_ahead(x, part * share + at);
                        sum = s.add(sum, V::read(s, x, part * share + at));
                    }
                    read_ahead(y, at);
                    V::write(s, y, at, known.value(s, sum));
                }
            }));
        });
        Ok(())
    }
}

impl Declaration for Sum {
    fn needs(options: &Options) -> Needs {
        Needs { offers_bfloat16: true, ..Needs::activated(options) }
    }
}

impl<T: Real> Layer<T> for Sum {
    fn sizes(&self) -> Sizes {
        Sizes { inputs: vec![self.size; self.inputs], output: self.size, ..Sizes::default() }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let cpu = &workspace.cpu;
        let (dy, activation) = (&*pass.output_gradient, self.activation);
        let y = if activation == Activation::Identity { dy } else { kept(pass.output)? };
        let targets: PerInput<_> =
            pass.input_gradients.iter_mut().flatten().map(|dx| SharedSlice::new(dx)).collect();
        cpu.for_each(pieces(0..dy.len(), cpu.items_per_thread(dy.len(), ELEMENT_WORK)), |part| {
            with_simd!(cpu.isa, T, |s| specialise!(activation, |known| for stretch in
                pieces(part, STRETCH)
            {
                let (y, dy) = (&y[stretch.clone()], &dy[stretch.clone()]);
                for target in &targets {
                    // SAFETY: this stretch of each gradient is this thread's alone.
                    let dx = unsafe {
                        std::slice::from_raw_parts_mut(
                            target.checked_ptr(stretch.start, dy.len()),
                            dy.len(),
                        )
                    };
                    for at in s.offsets(dy.len()) {
                        s.write(dx, at, known.gradient(s, s.read(y, at), s.read(dy, at)));
                    }
                }
            }));
        });
        Ok(())
    }
}
