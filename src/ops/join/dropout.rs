//! Dropout from a counter-based generator, so that every device drops the same elements and none
//! stores a mask.

use crate::device::Field;

#[derive(Clone, Copy)]
pub struct Dropout {
    /// A random word for each row. Rows with the same key lose the same columns, which is
    /// variational dropout.
    pub(crate) keys: Field,
    pub(super) salt: u32,
    pub(super) threshold: u32,
    pub(super) scale: f32,
}

/// Spreads each bit of `bits` over the whole word, with the constants of MurmurHash3's finaliser.
#[inline(always)]
pub fn mix(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
    bits ^ bits >> 16
}

impl Dropout {
    /// `site` tells apart the places in a network that share `keys`. A rate of zero is no dropout.
    pub fn new(rate: f64, keys: Field, site: u32) -> Option<Dropout> {
        let threshold = (rate * 2f64.powi(32)) as u32;
        let scale = (1.0 - rate).recip() as f32;
        (rate > 0.0).then_some(Dropout {
            keys,
            salt: mix(site),
            threshold,
            scale,
        })
    }

    /// Zero for a dropped element, and `1 / (1 - rate)` for a kept one.
    #[inline(always)]
    pub(crate) fn factor(&self, key: u32, column: usize) -> f32 {
        let bits = mix(key
            .wrapping_add(self.salt)
            .wrapping_add((column as u32).wrapping_mul(0x9e37_79b9)));
        if bits >= self.threshold {
            self.scale
        } else {
            0.0
        }
    }
}
