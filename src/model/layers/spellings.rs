//! The characters of a batch, as the character encoder reads them.

use crate::device::{Batch, Field, Index, NO_ROW, Rows, Segments};
use crate::model::example::Example;
use crate::model::recorder::{Reading, Recorder};
use crate::model::settings::{CharacterFeature, Characters, Encoder, Scope};
use crate::model::vocabulary::SPACE;

#[derive(Clone)]
pub struct Spellings {
    /// Words, or whole sentences with a space before each word and at the end.
    pub sequences: Segments,
    pub ids: Index,
    pub features: Option<Index>,
    /// Keys for dropout on the characters, if there is any.
    pub keys: Option<Field>,
    /// For each token, the sequence that is its word; or else the row of the space after it, and
    /// that before it.
    pub of_tokens: Vec<Index>,
    /// For the CNN: the character at each place in a character's window.
    pub windows: Vec<Index>,
    /// While a batch is filled, the sequence that spells each word type, or [`NO_ROW`].
    of_types: Vec<u32>,
    /// Kept for its memory.
    lists: Lists,
}

#[derive(Clone, Default)]
struct Lists {
    lengths: Vec<usize>,
    ids: Vec<u32>,
    features: Vec<u32>,
    keys: Vec<u32>,
    of_tokens: [Vec<u32>; 2],
}

impl Lists {
    fn clear(&mut self) {
        self.lengths.clear();
        self.ids.clear();
        self.features.clear();
        self.keys.clear();
        self.of_tokens.iter_mut().for_each(Vec::clear);
    }
}

impl Spellings {
    pub fn declare(settings: &Characters, recorder: &mut Recorder, tokens: Rows) -> Spellings {
        let tape = &mut *recorder.tape;
        let count = tape.layout.axis();
        let rows = tape.layout.axis();
        let places = if settings.encoder == Encoder::Cnn {
            settings.width
        } else {
            0
        };
        let spellings = Spellings {
            sequences: tape.layout.segments(count, rows),
            ids: tape.index(rows),
            features: (settings.feature != CharacterFeature::None).then(|| tape.index(rows)),
            keys: (tape.is_training() && settings.dropout > 0.0)
                .then(|| tape.layout.field(rows, 1)),
            of_tokens: (0..if settings.scope == Scope::Word { 1 } else { 2 })
                .map(|_| tape.index(tokens))
                .collect(),
            windows: (0..places).map(|_| tape.index(rows)).collect(),
            of_types: Vec::new(),
            lists: Lists::default(),
        };
        let mut own = spellings.clone();
        recorder.read_word_types();
        recorder.feed(move |reading, batch| own.fill(reading, batch));
        spellings
    }

    /// Whether a character's input is the same wherever it stands, so that it can be looked up in a
    /// table.
    pub fn is_plain(&self) -> bool {
        self.features.is_none() && self.keys.is_none()
    }

    fn fill(&mut self, reading: &Reading, batch: &mut Batch) {
        let Reading {
            examples,
            types,
            noise,
            ..
        } = *reading;
        let settings = &reading.settings.characters;
        let mut lists = std::mem::take(&mut self.lists);
        lists.clear();
        let space = reading.lexicon.characters.row(SPACE);
        self.of_types.resize(types.count(), NO_ROW);
        let mut rows = 0..;
        for example in examples {
            let start = lists.ids.len();
            let features = token_features(reading, example);
            for (token, row) in (0..example.sentence.len()).zip(&mut rows) {
                if settings.scope == Scope::Sentence {
                    lists.of_tokens[1].push(lists.ids.len() as u32);
                    lists.ids.push(space);
                    lists.features.push(0);
                } else {
                    let earlier = self.of_types[types.number(row)];
                    if earlier != NO_ROW && self.is_plain() {
                        lists.of_tokens[0].push(earlier);
                        continue;
                    }
                    self.of_types[types.number(row)] = lists.lengths.len() as u32;
                    lists.of_tokens[0].push(lists.lengths.len() as u32);
                }
                let first = lists.ids.len();
                lists.ids.extend_from_slice(types.characters(row));
                if let Some(&feature) = features.get(token) {
                    lists.features.resize(lists.ids.len(), feature);
                }
                match settings.scope {
                    Scope::Word => lists.lengths.push(lists.ids.len() - first),
                    Scope::Sentence => lists.of_tokens[0].push(lists.ids.len() as u32),
                }
            }
            if settings.scope == Scope::Sentence {
                lists.ids.push(space);
                lists.features.push(0);
                lists.lengths.push(lists.ids.len() - start);
            }
            if let Some(noise) = noise.filter(|_| self.keys.is_some()) {
                lists
                    .keys
                    .extend((0..lists.ids.len() - start).map(|place| noise.key(example, place)));
            }
        }
        for row in 0..rows.start {
            self.of_types[types.number(row)] = NO_ROW;
        }

        batch.set_segments(self.sequences, lists.lengths.iter().copied());
        batch.copy_index(self.ids, &lists.ids);
        self.features
            .inspect(|&index| batch.copy_index(index, &lists.features));
        self.keys
            .inspect(|&field| batch.set(field, lists.keys.iter().copied()));
        self.of_tokens
            .iter()
            .zip(&lists.of_tokens)
            .for_each(|(&index, rows)| batch.copy_index(index, rows));
        self.lists = lists;
        for (place, &window) in self.windows.iter().enumerate() {
            let neighbours = batch.ranges(self.sequences).flat_map(|rows| {
                let neighbour = move |row: usize| (row + place).wrapping_sub(settings.width / 2);
                rows.clone().map(neighbour).map(move |row| {
                    if rows.contains(&row) {
                        row as u32
                    } else {
                        NO_ROW
                    }
                })
            });
            batch.set_index(window, neighbours.collect::<Vec<u32>>());
        }
    }
}

/// The class that each token's characters carry, if they carry one.
fn token_features(reading: &Reading, Example { sentence, .. }: &Example) -> Vec<u32> {
    let settings = &reading.settings.characters;
    match settings.feature {
        CharacterFeature::None => Vec::new(),
        CharacterFeature::Gazetteer => reading.lexicon.features.gazetteer_classes(sentence),
        CharacterFeature::Column => {
            let values = &reading.lexicon.columns[reading.settings.columns.numbers.len()];
            (0..sentence.len())
                .map(|token| {
                    values.row(
                        sentence
                            .column(token, settings.feature_column)
                            .unwrap_or_default(),
                    )
                })
                .collect()
        }
    }
}
