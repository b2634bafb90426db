//! A table with a row for each token, in two allocations.

/// The column of the words, which are in NFC and never empty.
pub(super) const WORDS: usize = 0;
/// The column of the canonical labels. An unlabelled token has an empty one.
pub(super) const LABELS: usize = 1;
/// The first of the schema's extra columns.
pub(super) const EXTRAS: usize = 2;

#[derive(Clone, Debug, Default)]
pub(super) struct Cells {
    /// Every cell, row after row.
    text: Box<str>,
    /// Cell `c` is `text[bounds[c]..bounds[c + 1]]`.
    bounds: Box<[u32]>,
    rows: u32,
    width: u32,
}

impl Cells {
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> &str {
        let cell = row * self.width as usize + column;
        &self.text[self.bounds[cell] as usize..self.bounds[cell + 1] as usize]
    }

    #[inline(always)]
    pub fn first_byte(&self, row: usize, column: usize) -> Option<u8> {
        let cell = row * self.width as usize + column;
        let start = self.bounds[cell];
        (start != self.bounds[cell + 1]).then(|| self.text.as_bytes()[start as usize])
    }

    /// How many rows have no label.
    pub fn unlabelled(&self) -> usize {
        let rows = self.bounds[LABELS..].chunks_exact(self.width as usize);
        rows.filter(|bounds| bounds[0] == bounds[1]).count()
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    /// Replaces each cell of one column with what `rewrite` makes of its row number and its text.
    pub fn rewrite(&mut self, rewritten: usize, mut rewrite: impl FnMut(usize, &str) -> String) {
        let mut builder = CellsBuilder::default();
        for row in 0..self.rows() {
            for column in 0..self.width as usize {
                let cell = self.get(row, column);
                if column == rewritten {
                    builder.push(&rewrite(row, cell))
                } else {
                    builder.push(cell)
                }
            }
        }
        self.text = builder.text.into();
        self.bounds = builder.bounds.into();
    }
}

/// Its buffers serve table after table.
pub(super) struct CellsBuilder {
    text: String,
    bounds: Vec<u32>,
}

impl Default for CellsBuilder {
    fn default() -> Self {
        Self {
            text: String::new(),
            bounds: vec![0],
        }
    }
}

impl CellsBuilder {
    #[inline]
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.bounds
            .push(u32::try_from(self.text.len()).expect("a sentence is under 4 GiB"));
    }

    /// The cell pushed `back` cells before the last.
    pub fn before_last(&self, back: usize) -> &str {
        let end = self.bounds.len() - 1 - back;
        &self.text[self.bounds[end - 1] as usize..self.bounds[end] as usize]
    }

    /// The memory that the cells take.
    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.bounds[..])
    }

    #[inline]
    pub fn finish(&mut self, extra_columns: usize) -> Cells {
        let width = (EXTRAS + extra_columns) as u32;
        let rows = (self.bounds.len() as u32 - 1) / width;
        let cells = Cells {
            text: self.text.as_str().into(),
            bounds: self.bounds.as_slice().into(),
            rows,
            width,
        };
        self.text.clear();
        self.bounds.truncate(1);
        cells
    }
}
