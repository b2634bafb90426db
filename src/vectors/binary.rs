//! word2vec's binary format: a line with the counts, then each word, a space and its little-endian
//! floats.
//! Also the pieces that fastText's format shares with it.

use std::io::{self, BufRead, Read, Write};

use super::problem::Problem;
use super::rows::{Header, Rows, decode_word};
use super::{MAX_WORD_BYTES, Vectors};

/// `input` is just past the header.
pub fn read(input: &mut impl BufRead, header: Header) -> Result<Vectors, Problem> {
    let mut rows = Rows::new(header.dimensions);
    let mut word = Vec::new();
    let mut values = vec![0.0; header.dimensions];
    for _ in 0..header.words {
        read_word(input, b' ', &mut word)?;
        read_floats(input, &mut values)?;
        // word2vec ends each row with a line break, and gensim does not.
        rows.push(
            decode_word(word.strip_prefix(b"\n").unwrap_or(&word)),
            &values,
        );
    }
    let mut rest = Vec::new();
    input.take(16).read_to_end(&mut rest)?;
    if !rest.trim_ascii().is_empty() {
        return Err(Problem::Damaged(
            "there is more in it than its first line announces",
        ));
    }
    Ok(rows.finish(None)?)
}

pub fn write(vectors: &Vectors, out: &mut impl Write) -> io::Result<()> {
    for (index, word) in vectors.words.iter().enumerate() {
        write!(out, "{word} ")?;
        write_floats(out, vectors.row(index))?;
        writeln!(out)?;
    }
    Ok(())
}

pub fn read_word(
    input: &mut impl BufRead,
    terminator: u8,
    word: &mut Vec<u8>,
) -> Result<(), Problem> {
    word.clear();
    let length = input
        .take(MAX_WORD_BYTES as u64 + 2)
        .read_until(terminator, word)?;
    match word.pop() {
        Some(last) if last == terminator => Ok(()),
        _ if length > MAX_WORD_BYTES => Err(Problem::Damaged(
            "a word in it runs on for more than 4,096 bytes",
        )),
        _ => Err(Problem::CutShort),
    }
}

pub fn read_floats(input: &mut impl Read, values: &mut [f32]) -> io::Result<()> {
    input.read_exact(bytemuck::cast_slice_mut(values))?;
    values
        .iter_mut()
        .for_each(|value| *value = f32::from_bits(u32::from_le(value.to_bits())));
    Ok(())
}

pub fn write_floats(out: &mut impl Write, values: &[f32]) -> io::Result<()> {
    values
        .iter()
        .try_for_each(|value| out.write_all(&value.to_le_bytes()))
}
