//! Runs an embedding layer together with its table, as the bridge does.

use firesteel::cpu::Cpu;
use firesteel::engines;
use firesteel::error::Result;
use firesteel::layers::{Backward, Forward, Input, Layer, Weights, Workspace};
use firesteel::simd::{Isa, Real};
use firesteel::table::{Table, TableShape};

use crate::harness::{id_rows, narrow, widen};

/// An embedding layer with its table.
pub struct TableRig<T: Real> {
    pub layer: Box<dyn Layer<T>>,
    pub workspace: Workspace<T>,
    pub table: Table<T>,
    pub values: Vec<T>,
}

impl<T: Real> TableRig<T> {
    /// Its table holds nothing yet.
    pub fn new(
        isa: Isa,
        threads: usize,
        kind: &str,
        shape: TableShape,
        more: &[(&str, f64)],
    ) -> Self {
        let sizes = [("count", shape.count as f64), ("width", shape.width as f64)];
        let options = sizes.iter().chain(more).copied().collect();
        Self {
            layer: engines::create("native", kind, &options).unwrap().layer,
            workspace: Workspace::new(Cpu::new(isa, threads).unwrap()),
            table: Table::new(shape).unwrap(),
            values: vec![],
        }
    }

    pub fn hold_all(&mut self, values: &[f64]) {
        self.table.hold_all();
        self.values = narrow(values);
    }

    pub fn hold(&mut self, ids: &[i32], values: &[f64]) {
        self.table.hold(ids).unwrap();
        self.values = narrow(values);
    }

    pub fn forward_into(&mut self, rows: usize, input: Input<T>, output: &mut [T]) -> Result<()> {
        let pass = Forward {
            rows,
            training: true,
            seed: 0,
            weights: Weights::unshared(&[], 0),
            table: Some(self.table.rows(&self.values)),
            state: &mut [],
            inputs: &[input],
            output,
        };
        self.layer.forward(&mut self.workspace, pass)
    }

    pub fn backward_from(&mut self, rows: usize, input: Input<T>, output_gradient: &mut [T]) {
        let pass = Backward {
            rows,
            weights: Weights::unshared(&[], 0),
            inputs: &[input],
            output: None,
            output_gradient,
            input_gradients: &mut [None],
            adds: false,
            weight_gradient: &mut [],
            table: Some(self.table.trained_rows(&self.values)),
        };
        self.layer.backward(&mut self.workspace, pass).unwrap();
    }

    pub fn forward(&mut self, rows: &[Vec<i32>]) -> Result<Vec<f64>> {
        let mut output = vec![T::nan(); rows.len() * self.layer.sizes().output];
        self.forward_into(rows.len(), Input::Ids(&id_rows(rows)), &mut output)?;
        Ok(widen(&output))
    }

    pub fn backward(&mut self, rows: &[Vec<i32>], gradient: &[f64]) {
        self.backward_from(rows.len(), Input::Ids(&id_rows(rows)), &mut narrow(gradient));
    }

    pub fn gradient(&self) -> Vec<f64> {
        let mut gradient = vec![T::nan(); self.table.resident_len()];
        self.table.gradient().read(&mut gradient);
        widen(&gradient)
    }
}

pub fn small(kind: &str, more: &[(&str, f64)]) -> TableRig<f32> {
    TableRig::new(Isa::supported()[0], 1, kind, TableShape { count: 10, width: 1 }, more)
}
