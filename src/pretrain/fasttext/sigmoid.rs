//! The sigmoid and its loss, from a table.

/// σ(x) and -ln(1 - σ(x)), in steps over ±8. Beyond that σ is taken to be 0 or 1.
pub struct SigmoidTable(Box<[(f32, f32); Self::STEPS]>);

impl SigmoidTable {
    const STEPS: usize = 1024;
    const LIMIT: f32 = 8.0;
    const STEPS_PER_UNIT: f32 = Self::STEPS as f32 / (2.0 * Self::LIMIT);

    pub fn new() -> Self {
        let mut table = std::array::from_fn(|step| {
            let x = (step as f32 + 0.5) / Self::STEPS_PER_UNIT - Self::LIMIT;
            (1.0 / (1.0 + (-x).exp()), x.exp().ln_1p())
        });
        table[0].0 = 0.0;
        table[Self::STEPS - 1].0 = 1.0;
        Self(Box::new(table))
    }

    #[inline(always)]
    pub fn at(&self, x: f32) -> (f32, f32) {
        self.0[(((x + Self::LIMIT) * Self::STEPS_PER_UNIT) as u32 as usize).min(Self::STEPS - 1)]
    }
}
