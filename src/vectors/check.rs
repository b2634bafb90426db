//! The bounds on vectors, and the checks that hold them to those.

pub const MAX_DIMENSIONS: usize = 1 << 14;

/// The longest word, in bytes, that a binary file may hold or that is cut into n-grams.
pub const MAX_WORD_BYTES: usize = 1 << 12;

/// The parts given for vectors or n-grams do not fit together.
#[derive(Debug, thiserror::Error)]
#[error(
    "the vectors are not valid: {0}\nhelp: the file that they came from may be damaged; make or fetch it again"
)]
pub struct Invalid(&'static str);

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), Invalid> {
    if holds {
        Ok(())
    } else {
        Err(Invalid(otherwise))
    }
}

/// Checks that `values` are `rows` whole rows of finite numbers.
pub(crate) fn check_matrix(values: &[f32], rows: usize, dimensions: usize) -> Result<(), Invalid> {
    require(
        (1..=MAX_DIMENSIONS).contains(&dimensions),
        "their size is out of range",
    )?;
    require(
        values.len() == rows * dimensions,
        "the number of values is not rows × dimensions",
    )?;
    // Without an early exit the loop is vectorised.
    require(
        values
            .iter()
            .fold(true, |finite, value| finite & value.is_finite()),
        "a value is infinite or NaN",
    )
}
