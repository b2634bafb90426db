//! Everything that changes from one step to the next: numbers of rows, and lists of 32-bit words.
//!
//! Ops are recorded once against the handles of a [`Layout`], and a [`Batch`] gives each handle its
//! value.

use std::ops::Range;

/// In an [`Index`], a row of zeros.
pub const NO_ROW: u32 = u32::MAX;

/// How many rows a tensor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    Fixed(usize),
    /// As many as the batch gives to this axis.
    Varying(usize),
}

/// A list with a fixed number of words for each row of an axis.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub(super) usize);

/// For each row, which row of another tensor it reads.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    pub rows: Rows,
    pub ids: Field,
    /// Present in training, where gradients flow back through the index.
    pub inverse: Option<Inverse>,
}

/// The readers of each id, so that gradients are summed in a fixed order without atomics.
#[derive(Clone, Copy, Debug)]
pub struct Inverse {
    pub count: Rows,
    /// The distinct ids, ascending.
    pub ids: Field,
    /// `readers[starts[i]..starts[i + 1]]` are the rows that read `ids[i]`.
    pub starts: Field,
    pub readers: Field,
}

/// Sequences that lie end to end, such as the sentences of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Segments {
    pub count: Rows,
    pub rows: Rows,
    pub longest: Rows,
    /// Segment `i` is rows `offsets[i]..offsets[i + 1]`.
    pub offsets: Field,
    /// `[first row, length, segment]` for each segment, longest first.
    pub by_length: Field,
    /// The segment of each row.
    pub owners: Field,
}

/// Many short runs of rows that lie end to end and may be empty, such as the features of each
/// token.
#[derive(Clone, Copy, Debug)]
pub struct Bags {
    pub count: Rows,
    pub offsets: Field,
    /// In training, the bag of each row.
    pub owners: Option<Field>,
}

impl From<Segments> for Bags {
    fn from(segments: Segments) -> Bags {
        Bags {
            count: segments.count,
            offsets: segments.offsets,
            owners: Some(segments.owners),
        }
    }
}

#[derive(Clone, Default)]
pub struct Layout {
    pub(super) axes: usize,
    /// The axis of each field, and its words a row.
    pub(super) fields: Vec<(Rows, usize)>,
}

impl Layout {
    pub fn axis(&mut self) -> Rows {
        self.axes += 1;
        Rows::Varying(self.axes - 1)
    }

    /// A field has room for one more row than its axis, as a list of offsets needs.
    pub fn field(&mut self, rows: Rows, width: usize) -> Field {
        self.fields.push((rows, width));
        Field(self.fields.len() - 1)
    }

    pub fn index(&mut self, rows: Rows, invertible: bool) -> Index {
        let inverse = invertible.then(|| {
            let count = self.axis();
            Inverse {
                count,
                ids: self.field(count, 1),
                starts: self.field(count, 1),
                readers: self.field(rows, 1),
            }
        });
        Index {
            rows,
            ids: self.field(rows, 1),
            inverse,
        }
    }

    pub fn bags(&mut self, count: Rows, rows: Rows, invertible: bool) -> Bags {
        Bags {
            count,
            offsets: self.field(count, 1),
            owners: invertible.then(|| self.field(rows, 1)),
        }
    }

    pub fn segments(&mut self, count: Rows, rows: Rows) -> Segments {
        let offsets = self.field(count, 1);
        let by_length = self.field(count, 3);
        let owners = self.field(rows, 1);
        Segments {
            count,
            rows,
            longest: self.axis(),
            offsets,
            by_length,
            owners,
        }
    }
}

/// Values for the handles of a [`Layout`]. Filling it again reuses its memory.
#[derive(Clone, Default)]
pub struct Batch {
    pub(super) sizes: Vec<usize>,
    pub(super) fields: Vec<Vec<u32>>,
    /// Room to sort an index: each id with its reader.
    pairs: Vec<[u32; 2]>,
}

impl Batch {
    pub fn size(&self, rows: Rows) -> usize {
        match rows {
            Rows::Fixed(size) => size,
            Rows::Varying(axis) => self.sizes.get(axis).copied().unwrap_or(0),
        }
    }

    pub fn set_size(&mut self, rows: Rows, size: usize) {
        match rows {
            Rows::Fixed(fixed) => assert_eq!(size, fixed, "a fixed number of rows cannot change"),
            Rows::Varying(axis) => {
                self.sizes.resize(self.sizes.len().max(axis + 1), 0);
                self.sizes[axis] = size;
            }
        }
    }

    /// Raises each size that is below `other`'s to that size.
    pub fn grow_to(&mut self, other: &Batch) {
        for (axis, &size) in other.sizes.iter().enumerate() {
            self.set_size(
                Rows::Varying(axis),
                size.max(self.size(Rows::Varying(axis))),
            );
        }
    }

    /// Whether no size of `other` is larger.
    pub fn holds(&self, other: &Batch) -> bool {
        other
            .sizes
            .iter()
            .enumerate()
            .all(|(axis, &size)| size <= self.size(Rows::Varying(axis)))
    }

    /// A batch of sizes alone, each `change` of this one's.
    pub fn map_sizes(&self, change: impl Fn(usize) -> usize) -> Batch {
        Batch {
            sizes: self.sizes.iter().copied().map(change).collect(),
            ..Batch::default()
        }
    }

    pub fn get(&self, field: Field) -> &[u32] {
        &self.fields[field.0]
    }

    pub fn floats(&self, field: Field) -> &[f32] {
        bytemuck::cast_slice(self.get(field))
    }

    pub fn set(&mut self, field: Field, words: impl IntoIterator<Item = u32>) {
        let list = self.cleared(field);
        let words = words.into_iter();
        list.reserve(words.size_hint().0);
        // Many lists come from nested iterators, which `extend` would step through far more slowly.
        words.for_each(|word| list.push(word));
    }

    /// As [`Batch::set`], for words that lie together already.
    fn copy(&mut self, field: Field, words: &[u32]) {
        self.cleared(field).extend_from_slice(words);
    }

    fn cleared(&mut self, field: Field) -> &mut Vec<u32> {
        self.fields
            .resize_with(self.fields.len().max(field.0 + 1), Vec::new);
        self.fields[field.0].clear();
        &mut self.fields[field.0]
    }

    pub fn set_floats(&mut self, field: Field, floats: impl IntoIterator<Item = f32>) {
        self.set(field, floats.into_iter().map(f32::to_bits));
    }

    /// Gives a field `length` zeros, to be written in place.
    pub fn floats_mut(&mut self, field: Field, length: usize) -> &mut [f32] {
        let list = self.cleared(field);
        list.resize(length, 0);
        bytemuck::cast_slice_mut(list)
    }

    pub fn set_index(&mut self, index: Index, ids: impl IntoIterator<Item = u32>) {
        self.set(index.ids, ids);
        self.complete_index(index);
    }

    /// As [`Batch::set_index`], for ids that lie together already.
    pub fn copy_index(&mut self, index: Index, ids: &[u32]) {
        self.copy(index.ids, ids);
        self.complete_index(index);
    }

    fn complete_index(&mut self, index: Index) {
        self.set_size(index.rows, self.get(index.ids).len());
        let Some(inverse) = index.inverse else { return };
        let ids = self.get(index.ids);
        match ids.iter().max() {
            Some(&largest) if (largest as usize) < 2 * ids.len() => {
                self.invert_by_counting(index.ids, inverse, largest)
            }
            _ => self.invert_by_sorting(index.ids, inverse),
        }
    }

    /// For few ids, such as those of characters, with no [`NO_ROW`] among them.
    fn invert_by_counting(&mut self, ids: Field, inverse: Inverse, largest: u32) {
        let mut places = vec![0u32; largest as usize + 1];
        for &id in self.get(ids) {
            places[id as usize] += 1;
        }
        let mut distinct = std::mem::take(self.cleared(inverse.ids));
        let starts = self.cleared(inverse.starts);
        let mut end = 0;
        for (place, id) in places.iter_mut().zip(0..).filter(|(count, _)| **count > 0) {
            distinct.push(id);
            starts.push(end);
            end += std::mem::replace(place, end);
        }
        starts.push(end);
        let mut readers = std::mem::take(self.cleared(inverse.readers));
        readers.resize(end as usize, 0);
        for (&id, row) in self.get(ids).iter().zip(0..) {
            readers[places[id as usize] as usize] = row;
            places[id as usize] += 1;
        }
        self.set_size(inverse.count, distinct.len());
        *self.cleared(inverse.ids) = distinct;
        *self.cleared(inverse.readers) = readers;
    }

    fn invert_by_sorting(&mut self, ids: Field, inverse: Inverse) {
        let mut pairs = std::mem::take(&mut self.pairs);
        pairs.clear();
        pairs.extend(self.get(ids).iter().zip(0..).map(|(&id, row)| [id, row]));
        pairs.retain(|&[id, _]| id != NO_ROW);
        radsort::sort_by_key(&mut pairs, |&[id, _]| id);
        self.cleared(inverse.readers)
            .extend(pairs.iter().map(|&[_, row]| row));

        // Every reader is written as the start of a group, and stays so if its id is new. That
        // takes no branch.
        let starts = self.cleared(inverse.starts);
        starts.resize(pairs.len() + 1, 0);
        let mut groups = 0;
        let mut last_id = NO_ROW;
        for (&[id, _], place) in pairs.iter().zip(0..) {
            starts[groups] = place;
            groups += usize::from(id != last_id);
            last_id = id;
        }
        starts.truncate(groups);
        let ids: Vec<u32> = starts
            .iter()
            .map(|&start| pairs[start as usize][0])
            .collect();
        starts.push(pairs.len() as u32);
        *self.cleared(inverse.ids) = ids;
        self.set_size(inverse.count, groups);
        self.pairs = pairs;
    }

    /// Gives `inverse` all the ids that it has in `whole`, of which this batch is a part. Some then
    /// have no readers.
    pub fn widen(&mut self, inverse: Inverse, whole: &Batch) {
        let own = self.get(inverse.ids);
        let starts = self.get(inverse.starts);
        let ends = whole
            .get(inverse.ids)
            .iter()
            .map(|&id| starts[own.partition_point(|&other| other <= id)]);
        let starts: Vec<u32> = std::iter::once(0).chain(ends).collect();
        self.set(inverse.starts, starts);
        self.set(inverse.ids, whole.get(inverse.ids).iter().copied());
        self.set_size(inverse.count, whole.size(inverse.count));
    }

    pub fn set_bags(&mut self, bags: Bags, lengths: impl Iterator<Item = usize> + Clone) {
        self.set(bags.offsets, running_sums(lengths.clone()));
        self.set_size(bags.count, self.get(bags.offsets).len() - 1);
        if let Some(owners) = bags.owners {
            let owners = self.cleared(owners);
            for (length, bag) in lengths.zip(0..) {
                owners.resize(owners.len() + length, bag);
            }
        }
    }

    pub fn set_segments(
        &mut self,
        segments: Segments,
        lengths: impl Iterator<Item = usize> + Clone,
    ) {
        self.set_bags(segments.into(), lengths.clone());
        let spans = running_sums(lengths.clone()).zip(lengths.clone().zip(0..));
        self.set(
            segments.by_length,
            spans.flat_map(|(start, (length, segment))| [start, length as u32, segment]),
        );
        let spans = self.fields[segments.by_length.0].as_chunks_mut().0;
        radsort::sort_by_key(spans, |&[_, length, _]| !length);
        self.set_size(segments.rows, self.get(segments.owners).len());
        self.set_size(segments.longest, lengths.max().unwrap_or(0));
    }

    /// The rows of each segment or bag.
    pub fn ranges(
        &self,
        runs: impl Into<Bags>,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.get(runs.into().offsets)
            .windows(2)
            .map(|pair| pair[0] as usize..pair[1] as usize)
    }
}

fn running_sums(lengths: impl Iterator<Item = usize>) -> impl Iterator<Item = u32> {
    std::iter::once(0).chain(lengths).scan(0, |sum, length| {
        *sum += length as u32;
        Some(*sum)
    })
}
