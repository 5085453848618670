//! Matrix products against naive ones.

#[cfg(target_arch = "x86_64")]
mod inner_product;
mod words;

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::gemm::{Axis, Matrix, Output, Packed, Product, Start};
use firesteel::simd::{Isa, Real};
use ndarray::{Array1, Array2, ShapeBuilder, s};

use crate::harness::{bfloat16_isas, everywhere, narrow, random, whole, widen};

everywhere!(
    is_exact_at_every_tile_edge,
    is_exact_across_slabs_blocks_and_threads,
    gathers_and_scatters_by_offsets,
    a_row_does_not_depend_on_its_batch_or_threads,
);

/// Checks one product with random layouts and start, into the middle of a larger array.
fn check<T: Real>(cpu: &Cpu, rng: &mut Rng, (m, n, k): (usize, usize, usize)) {
    let mut matrix = |rows: usize, columns: usize| {
        let shape = (rows, columns).set_f(rng.bool());
        Array2::from_shape_vec(shape, whole(rng, rows * columns)).unwrap()
    };
    let (left, right, before) = (matrix(m, k), matrix(k, n), matrix(m, n));
    let bias = whole(rng, n);
    let narrow_bias = narrow::<T>(&bias);
    let mut expected = Array2::from_shape_fn((m, n), |(i, j)| left.row(i).dot(&right.column(j)));
    let mut frame = Array2::from_elem((m + 2, n + 2), T::nan());
    let mut output = frame.slice_mut(s![1..=m, 1..=n]);
    let start = match rng.u8(..3) {
        0 => Start::Zero,
        1 => {
            expected += &Array1::from(bias);
            Start::Bias(&narrow_bias)
        }
        _ => {
            expected += &before;
            output.assign(&before.mapv(T::of));
            Start::Output
        }
    };
    let mut packed = if rng.bool() { Packed::default() } else { Packed::shallow() };
    packed.pack_on(cpu, right.mapv(T::of).view().into()).unwrap();
    Product::new(left.mapv(T::of).view().into(), packed.right(), start)
        .compute_on(cpu, output.view_mut());
    assert_eq!(output.mapv(T::widen), expected, "{m} x {n} x {k}");
    let untouched = frame.iter().filter(|value| value.is_nan()).count();
    assert_eq!(untouched, frame.len() - m * n, "{m} x {n} x {k} wrote outside its output");
}

fn is_exact_at_every_tile_edge<T: Real>(isa: Isa, rng: &mut Rng) {
    let cpu = Cpu::new(isa, 1).unwrap();
    for n in 1..=133 {
        for m in [1 + n % 13, rng.usize(1..=26), 12] {
            let k = rng.usize(1..=9);
            check::<T>(&cpu, rng, (m, n, k));
        }
    }
}

fn is_exact_across_slabs_blocks_and_threads<T: Real>(isa: Isa, rng: &mut Rng) {
    for threads in [1, 3] {
        let cpu = Cpu::new(isa, threads).unwrap();
        for shape in [(13, 70, 1030), (301, 37, 130), (5, 1100, 257), (1, 1, 513), (30, 9, 256)] {
            check::<T>(&cpu, rng, shape);
        }
    }
}

fn gathers_and_scatters_by_offsets<T: Real>(isa: Isa, rng: &mut Rng) {
    for _ in 0..40 {
        let (m, n, run) = (rng.usize(1..30), rng.usize(1..80), rng.usize(1..40));
        let first_rows = rng.usize(..3) * m / 2;
        let rows: Vec<_> =
            (0..m).map(|i| if i < first_rows { i } else { rng.usize(..50) }).collect();
        let columns: Vec<_> = (0..rng.usize(1..9))
            .flat_map(|_| {
                let at = rng.usize(..50);
                at..at + run
            })
            .collect();
        // These rows overlap, as a convolution's input gradients do.
        let targets: Vec<_> = (0..m).map(|_| rng.usize(..20)).collect();
        let (values, right) = (whole(rng, 140), whole(rng, columns.len() * n));

        let mut expected = vec![0.0; 20 + n];
        for (row, target) in rows.iter().zip(&targets) {
            for (k, column) in columns.iter().enumerate() {
                (0..n)
                    .for_each(|j| expected[target + j] += values[row + column] * right[k * n + j]);
            }
        }
        let (values, mut actual) = (narrow::<T>(&values), vec![T::ZERO; 20 + n]);
        let right = Array2::from_shape_vec((columns.len(), n), narrow(&right)).unwrap();
        let mut packed = Packed::default();
        packed.pack(isa, right.view().into()).unwrap();
        let left = Matrix::new(&values, Axis::Listed(&rows), Axis::Listed(&columns));
        Product::new(left, packed.right(), Start::Output).compute(Output::new(
            &mut actual,
            Axis::Listed(&targets),
            n,
        ));
        assert_eq!(widen(&actual), expected);
    }
}

fn a_row_does_not_depend_on_its_batch_or_threads<T: Real>(isa: Isa, rng: &mut Rng) {
    let left = Array2::from_shape_vec((50, 600), narrow::<T>(&random(rng, 30_000))).unwrap();
    let right = Array2::from_shape_vec((600, 75), narrow::<T>(&random(rng, 45_000))).unwrap();
    let product = |threads, rows: std::ops::Range<usize>| {
        let (cpu, mut packed) = (Cpu::new(isa, threads).unwrap(), Packed::default());
        packed.pack_on(&cpu, right.view().into()).unwrap();
        let mut output = Array2::<T>::zeros((rows.len(), 75));
        Product::new(left.slice(s![rows, ..]).into(), packed.right(), Start::Zero)
            .compute_on(&cpu, output.view_mut());
        output
    };
    let whole_batch = product(1, 0..50);
    assert_eq!(whole_batch, product(4, 0..50));
    assert_eq!(whole_batch.slice(s![31..32, ..]), product(1, 31..32));
}

#[test]
#[should_panic(expected = "reaches past")]
fn a_matrix_cannot_name_elements_outside_its_slice() {
    Matrix::new(&[0.0f32; 12], Axis::Listed(&[0, 9]), Axis::Strided { len: 4, stride: 1 });
}

/// Small whole numbers are exact in bfloat16 too.
#[test]
fn bfloat16_products_are_exact_on_whole_numbers_and_round_others_to_nearest_even() {
    for isa in bfloat16_isas() {
        let rng = &mut Rng::with_seed(3);
        is_exact_at_every_tile_edge::<f32>(isa, rng);
        is_exact_across_slabs_blocks_and_threads::<f32>(isa, rng);
        gathers_and_scatters_by_offsets::<f32>(isa, rng);
        a_row_does_not_depend_on_its_batch_or_threads::<f32>(isa, rng);

        let values = [257.0, 259.0, 257.5, -1.003_906_3, f32::MAX, f32::from_bits(0x7f80_0001)];
        let (column, one) =
            (Array2::from_shape_vec((6, 1), values.into()).unwrap(), Array2::ones((1, 1)));
        for (left, right) in [(column.view(), one.view()), (one.view(), column.t())] {
            let (mut packed, mut output) =
                (Packed::default(), Array2::<f32>::zeros((left.nrows(), right.ncols())));
            packed.pack(isa, right.into()).unwrap();
            Product::new(left.into(), packed.right(), Start::Zero)
                .compute(output.view_mut().into());
            let output = Vec::from_iter(output);
            assert_eq!(output[..5], [256.0, 260.0, 258.0, -1.0, f32::INFINITY]);
            assert!(output[5].is_nan());
        }
    }
}
