//! The `native` engine's linear layer: `y = activation(x Wᵀ + b)`, with `W` stored as outputs by
//! inputs. To *pack* a matrix is to copy it into the order in which [`crate::gemm`] reads a right
//! operand.

use super::residual::{residual, start};
use super::support::epilogue::{finish, revert_and_add};
use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, PerVersion, Sizes, Takes,
    Weights, Workspace, matrix, matrix_mut, packs,
};
use crate::cpu::{Cpu, ELEMENT_WORK, even_piece};
use crate::error::{Result, require};
#[cfg(target_arch = "x86_64")]
use crate::gemm::inner_product::{InnerProductWeights, Numbers};
use crate::gemm::{
    BAND_ROWS, Format, Matrix, Packed, Product, Right, STRIP_ROWS, Start, TILE_ROWS, add_product,
};
use crate::memory::BFloat16;
use crate::simd::{Activation, Element, MAX_LANES, Real, transpose_strided, with_simd};
#[cfg(target_arch = "x86_64")]
use crate::simd::{as_words, as_words_mut};

/// A linear layer's options, on any engine.
#[derive(Clone, Copy)]
pub struct Shape {
    pub inputs: usize,
    pub outputs: usize,
    pub bias: bool,
    pub frozen: bool,
    pub activation: Activation,
}

impl Shape {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            inputs: options.size("inputs")?,
            outputs: options.size("outputs")?,
            bias: options.flag("bias"),
            frozen: options.flag("frozen"),
            activation: options.activation(),
        })
    }

    fn biases(self) -> usize {
        if self.bias { self.outputs } else { 0 }
    }

    /// The bias is found from the end, because `W` may have been freed after it was packed.
    fn bias_in<T>(self, weights: &[T]) -> &[T] {
        &weights[weights.len() - self.biases()..]
    }

    pub fn sizes(self) -> Sizes {
        let weights = self.outputs * self.inputs + self.biases();
        Sizes { inputs: vec![self.inputs], output: self.outputs, weights, state: 0 }
    }
}

/// A linear layer on dense or sparse rows. Its weights are `W`, and then `b` if it has a bias. A
/// second input, if it is given one, is added before the activation.
pub struct Linear<T: Real> {
    shape: Shape,
    /// `Wᵀ` packed for the forward pass, and `W` packed for the input gradient.
    forward_weights: PerVersion<Packed<T>>,
    backward_weights: PerVersion<Packed<T>>,
    /// `W` and `b` packed for Winograd's inner product, which serves in place of `forward_weights`.
    #[cfg(target_arch = "x86_64")]
    inner_product_weights: PerVersion<InnerProductWeights>,
    /// Whether its forward passes on dense rows multiply in int8.
    int8: bool,
    /// The version of the weights in the last training pass.
    last_version: Option<u64>,
    /// The rows of the largest training batch so far. It decides between the two forward passes, so
    /// that a short last batch reuses the buffers of the others.
    most_rows: usize,
}

impl<T: Real> Linear<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let (forward_weights, backward_weights) = Default::default();
        let int8 = options.flag("int8");
        require!(!int8 || size_of::<T>() == 4, "int8 needs a network in float");
        Ok(Self {
            shape: Shape::new(options)?,
            forward_weights,
            backward_weights,
            #[cfg(target_arch = "x86_64")]
            inner_product_weights: PerVersion::default(),
            int8,
            last_version: None,
            most_rows: 0,
        })
    }

    /// Computes `yᵀ = W xᵀ`, which packs the batch instead of the weights. The results have the
    /// same bits. A thread reads only the weights that it updates, so they stay in its cache.
    fn forward_transposed(&self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let Workspace { cpu, shared, packs, .. } = workspace;
        let (Shape { inputs, outputs, activation, .. }, rows) = (self.shape, pass.rows);
        let (weight, bias) = pass.weights.values.split_at(outputs * inputs);
        let packed = &mut packs.first(1)?[0];
        packed.pack_on(cpu, matrix(pass.inputs[0].dense()?, inputs).t().into())?;

        let transposed = shared.reserve(outputs * rows)?;
        let share = TILE_ROWS
            * cpu.items_per_thread(outputs.div_ceil(TILE_ROWS), TILE_ROWS * inputs * rows);
        let parts = weight.chunks(share * inputs).zip(transposed.chunks_mut(share * rows));
        cpu.for_each(parts.enumerate(), |(part, (weight, transposed))| {
            let biases = bias.iter().skip(part * share);
            transposed.chunks_mut(rows).zip(biases).for_each(|(line, &bias)| line.fill(bias));
            let start = if bias.is_empty() { Start::Zero } else { Start::Output };
            Product {
                left: matrix(weight, inputs).into(),
                right: packed.right(),
                start,
                activation,
            }
            .compute(matrix_mut(transposed, rows).into());
        });

        let share = cpu.items_per_thread(rows, outputs * ELEMENT_WORK);
        cpu.for_each(pass.output.chunks_mut(share * outputs).enumerate(), |(part, y)| {
            let (source, sides) = (&transposed[part * share..], [outputs, y.len() / outputs]);
            with_simd!(cpu.isa, T, |s| transpose_strided(s, (source, rows), sides, (y, outputs)));
        });
        Ok(())
    }

    /// The weights, packed as a right operand. One cached form is enough, because a layer's inputs
    /// always have the same format.
    fn packed<'a>(
        cached: &'a mut PerVersion<Packed<T>>,
        (cpu, shape): (&Cpu, Shape),
        weights: Weights<'_, T>,
        inputs: Format,
    ) -> Result<Right<'a, T>> {
        let pack = |packed: &mut Packed<T>| {
            let source = matrix(&weights.values[..shape.outputs * shape.inputs], shape.inputs);
            packed.pack_for(cpu, source.t().into(), inputs)
        };
        Ok(cached.shared(weights, pack)?.right())
    }

    fn forward_dense<V: Element<T>>(&mut self, cpu: &Cpu, pass: Forward<T, V>) -> Result<()> {
        let shape @ Shape { inputs, outputs, activation, .. } = self.shape;
        let left = Matrix::row_major(pass.inputs[0].dense()?, inputs);
        let right =
            Self::packed(&mut self.forward_weights, (cpu, shape), pass.weights, left.format())?;
        let start = start(shape.bias_in(pass.weights.values), residual(pass.inputs)?);
        Product { left, right, start, activation }
            .compute_on(cpu, matrix_mut(pass.output, outputs));
        Ok(())
    }

    /// Each thread quantizes a band of rows, and multiplies it while it is in the cache.
    fn forward_int8<V: Element<T>>(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let Workspace { cpu, scratch, .. } = workspace;
        let shape @ Shape { inputs, outputs, activation, .. } = self.shape;
        let right =
            Self::packed(&mut self.forward_weights, (cpu, shape), pass.weights, Format::Int8)?;
        let (x, residual) = (pass.inputs[0].dense()?, residual(pass.inputs)?);
        let bias = shape.bias_in(pass.weights.values);
        let share = cpu.items_per_thread(pass.rows, inputs * outputs);
        let band_rows = even_piece(share, BAND_ROWS).next_multiple_of(STRIP_ROWS);
        let parts = pass.output.chunks_mut(share * outputs).enumerate();
        cpu.try_for_each_with(scratch, parts, |scratch, (part, y)| {
            for (band, y) in y.chunks_mut(band_rows * outputs).enumerate() {
                let (first, rows) = (part * share + band * band_rows, y.len() / outputs);
                let band = &x[first * inputs..][..rows * inputs];
                let left = scratch.quantized.quantize(cpu.isa, band, inputs)?;
                let start = start(bias, residual.map(|values| &values[first * outputs..]));
                Product { left, right, start, activation }.compute(matrix_mut(y, outputs).into());
            }
            Ok(())
        })
    }

    /// Multiplies by Winograd's inner product if it suits the weights, with a share of the rows on
    /// each thread. `Stored` must be `V`, whose `T` the compiler does not know to be `f32`.
    #[cfg(target_arch = "x86_64")]
    fn forward_inner_product<V: Element<T>, Stored: Element<f32>>(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
        numbers: Numbers,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, Shape { inputs, outputs, activation, .. }) =
            (workspace, self.shape);
        let weights = self.inner_product_weights.shared(pass.weights, |packed| {
            let (weight, bias) = pass.weights.values.split_at(outputs * inputs);
            if numbers.suit(cpu.isa, weight, inputs)? {
                return packed.pack(cpu, numbers, (weight, bias), inputs);
            }
            *packed = InnerProductWeights::default();
            Ok(())
        })?;
        if !weights.is_packed() {
            return self.forward_dense(cpu, pass);
        }
        let (x, residual) = (pass.inputs[0].dense()?, residual(pass.inputs)?);
        let (x, residual) = (as_words::<Stored, V>(x), residual.map(as_words));
        let share = cpu.items_per_thread(pass.rows, inputs * outputs).next_multiple_of(TILE_ROWS);
        let parts =
            x.chunks(share * inputs).zip(as_words_mut(pass.output).chunks_mut(share * outputs));
        cpu.try_for_each_with(scratch, parts.enumerate(), |scratch, (part, (x, y))| {
            let residual = residual.map(|values| &values[part * share * outputs..]);
            weights.multiply(cpu.isa, (x, residual), activation, &mut scratch.values, y)
        })
    }

    /// Whether packing the batch is cheaper than packing the weights: they have changed since the
    /// last training pass, and outnumber the batch's inputs and outputs.
    fn prefers_transposed(&mut self, pass: &Forward<T>) -> bool {
        let Shape { inputs, outputs, .. } = self.shape;
        let version = pass.training.then_some(pass.weights.version);
        let has_changed = std::mem::replace(&mut self.last_version, version) != version;
        if !pass.training {
            return false;
        }
        self.most_rows = self.most_rows.max(pass.rows);
        let fills_vectors = self.most_rows >= 2 * MAX_LANES;
        has_changed && fills_vectors && self.most_rows * (inputs + outputs) < inputs * outputs
    }
}

impl<T: Real> Declaration for Linear<T> {
    fn needs(options: &Options) -> Needs {
        Needs {
            takes: Takes::DenseOrSparse,
            rereads_inputs: true,
            absorbs_curves: true,
            // Each row of bfloat16 values must start on a 32-bit word.
            offers_bfloat16: options.find("inputs").is_some_and(|inputs| inputs % 2.0 == 0.0),
            offers_int8: size_of::<T>() == 4,
            ..Needs::activated(options)
        }
    }
}

impl<T: Real> Layer<T> for Linear<T> {
    fn sizes(&self) -> Sizes {
        self.shape.sizes()
    }

    fn unpacked_weights(&self) -> Option<usize> {
        Some(self.shape.biases())
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let cpu = &workspace.cpu;
        if let Input::Sparse(sparse) = pass.inputs[0] {
            let (weight, bias) =
                pass.weights.values.split_at(self.shape.outputs * self.shape.inputs);
            sparse.multiply(cpu, weight, self.shape.inputs, pass.output);
            finish(cpu.isa, bias, self.shape.activation, pass.output);
            return Ok(());
        }
        if self.int8 {
            return self.forward_int8(workspace, pass);
        }
        if self.prefers_transposed(&pass) {
            return self.forward_transposed(workspace, pass);
        }
        // Training would have to scale its weights again for each step.
        #[cfg(target_arch = "x86_64")]
        if const { size_of::<T>() == 4 }
            && !pass.training
            && !cpu.isa.pairs()
            && Numbers::Floats.are_faster(cpu.isa, [self.shape.inputs, self.shape.outputs])
        {
            return self.forward_inner_product::<_, f32>(workspace, pass, Numbers::Floats);
        }
        self.forward_dense(cpu, pass)
    }

    fn forward_bfloat16(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        #[cfg(target_arch = "x86_64")]
        {
            let numbers = if self.int8 { Numbers::Bytes } else { Numbers::Halves };
            if numbers.are_faster(workspace.cpu.isa, [self.shape.inputs, self.shape.outputs]) {
                return self.forward_inner_product::<_, BFloat16>(workspace, pass, numbers);
            }
        }
        match self.int8 {
            true => self.forward_int8(workspace, pass),
            false => self.forward_dense(&workspace.cpu, pass),
        }
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, Shape { inputs, outputs, activation, frozen, .. }) =
            (workspace, self.shape);
        let weight_count = outputs * inputs;
        let (weight_gradient, bias_gradient) = pass.weight_gradient.split_at_mut(weight_count);
        let bias_gradient = if frozen { &mut [] } else { bias_gradient };
        revert_and_add(cpu, activation, pass.output, pass.output_gradient, bias_gradient)?;

        let gradient = matrix(pass.output_gradient, outputs);
        match pass.inputs[0] {
            _ if frozen => {}
            Input::Sparse(sparse) => {
                sparse.add_weight_gradient(cpu, pass.output_gradient, inputs, weight_gradient)
            }
            input => {
                let operands =
                    [gradient.reversed_axes().into(), matrix(input.dense()?, inputs).into()];
                add_product(cpu, packs(scratch), operands, weight_gradient)?;
            }
        }

        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            let weight = matrix(&pass.weights.values[..weight_count], self.shape.inputs);
            let right = self
                .backward_weights
                .get(pass.weights.version, |packed| packed.pack_on(cpu, weight.into()))?;
            Product::new(gradient.into(), right.right(), Start::Zero)
                .compute_on(cpu, matrix_mut(input_gradient, self.shape.inputs));
        }
        Ok(())
    }
}
