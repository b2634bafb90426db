//! The tags that a model predicts, and the way between them and the user's labels.
//!
//! Plain tags are numbered as they come. For entities, tag 0 is `O`, and each type then has a block
//! of tags: begin and inside, and in BIOES also end and single. New types only append, so old tags
//! keep their numbers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::label::Form;
use super::{
    Corpus, Error, Label, Names, Role, Scheme, Sentence, Span, Spelling, Target, limits, spans,
    with_adjacency,
};

/// The scheme that a model works in, whatever its files use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InnerScheme {
    #[default]
    Bio,
    Bioes,
}

/// The roles in a type's block of tags, in order.
const ROLES: [Role; 4] = [Role::Begin, Role::Inside, Role::End, Role::Single];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct TagSet {
    scheme: Scheme,
    inner: InnerScheme,
    spelling: Spelling,
    /// The entity types, or the plain tags.
    kinds: Names,
    /// For each tag, its name in the inner scheme.
    names: Vec<String>,
    /// For each entity type, the user's label for each of `ROLES`.
    labels: Vec<[String; 4]>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    scheme: Scheme,
    inner: InnerScheme,
    spelling: Spelling,
    names: Vec<String>,
}

impl TagSet {
    pub fn new(corpus: &Corpus, inner: InnerScheme) -> Self {
        let mut kinds = Names::default();
        for kind in corpus.kinds() {
            kinds.add(kind);
        }
        Self::build(corpus.scheme, inner, corpus.spelling.clone(), kinds)
    }

    /// The tags of a classifier whose scores have these labels, and the tag of each of those.
    pub fn of_classes(labels: &[String]) -> Result<(Self, Vec<u32>), Error> {
        let labels: Vec<&str> = labels.iter().map(String::as_str).collect();
        let parse_all = |spelling: Spelling| {
            let parsed: Option<Vec<_>> = labels.iter().map(|label| spelling.parse(label)).collect();
            parsed.map(|parsed| (spelling, parsed))
        };
        // Each label comes once here, so `O` is not the majority by which bare types are told in a file.
        let has_outside = labels.contains(&"O");
        let bare = has_outside.then(|| Spelling {
            form: Form::Bare,
            ..Spelling::default()
        });
        let entities = Spelling::detect(&labels).or(bare).and_then(parse_all);
        let mut names = Names::default();
        let Some((spelling, parsed)) = entities else {
            let tags = labels.iter().map(|label| names.add(label)).collect();
            let stored = Stored {
                scheme: Scheme::Plain,
                inner: InnerScheme::Bio,
                spelling: Spelling::default(),
                names: names.list().to_vec(),
            };
            return Self::with_distinct(stored, tags);
        };
        let has = |letters: &[u8]| parsed.iter().any(|(letter, _)| letters.contains(letter));
        let scheme = match () {
            () if has(b"M") => Scheme::Bmes,
            () if has(b"LU") => Scheme::Bilou,
            () if has(b"ES") => Scheme::Bioes,
            () if has(b"B") => Scheme::Iob2,
            () => Scheme::Io,
        };
        let (inner, block) = if scheme.marks_ends() {
            (InnerScheme::Bioes, 4)
        } else {
            (InnerScheme::Bio, 2)
        };
        let tag = |&(letter, kind): &(u8, &str)| match Role::of(letter) {
            Role::Outside => 0,
            role => 1 + names.add(kind) * block + role as u32,
        };
        let tags = parsed.iter().map(tag).collect();
        Self::with_distinct(
            Stored {
                scheme,
                inner,
                spelling,
                names: names.list().to_vec(),
            },
            tags,
        )
    }

    fn with_distinct(stored: Stored, tags: Vec<u32>) -> Result<(Self, Vec<u32>), Error> {
        if tags.iter().collect::<BTreeSet<_>>().len() < tags.len() {
            return Err(Error::TagSet("a label is repeated"));
        }
        Ok((stored.try_into()?, tags))
    }

    /// Appends the tags that `corpus` adds. Labels come out in its scheme and spelling from now on.
    pub fn extend(&mut self, corpus: &Corpus) -> Result<(), Error> {
        let found = corpus.kinds();
        if found.is_empty() {
            return Ok(());
        }
        if self.is_plain() != (corpus.scheme == Scheme::Plain) {
            let task = |plain| if plain { "plain tags" } else { "entities" };
            return Err(Error::OtherTask {
                model: task(self.is_plain()),
                data: task(!self.is_plain()),
            });
        }
        let mut names = self.kinds.list().to_vec();
        for &kind in &found {
            match self.kinds.find(kind).map(|old| &mut names[old as usize]) {
                Some(old) if old == kind => {}
                Some(old) if !found.contains(&old.as_str()) => kind.clone_into(old),
                _ => names.push(kind.to_owned()),
            }
        }
        *self = Stored {
            scheme: corpus.scheme,
            inner: self.inner,
            spelling: corpus.spelling.clone(),
            names,
        }
        .try_into()?;
        Ok(())
    }

    fn build(scheme: Scheme, inner: InnerScheme, spelling: Spelling, kinds: Names) -> Self {
        let mut set = Self {
            scheme,
            inner,
            spelling,
            kinds,
            names: Vec::new(),
            labels: Vec::new(),
        };
        if set.is_plain() {
            set.names = set.kinds.list().to_vec();
            return set;
        }
        set.names.push("O".to_owned());
        for kind in set.kinds.list() {
            let name = |&role| Spelling::default().spell(Scheme::Bioes.letter(role), kind);
            set.names
                .extend(ROLES[..set.block() as usize].iter().map(name));
            set.labels
                .push(ROLES.map(|role| set.spelling.spell(scheme.letter(role), kind)));
        }
        set
    }

    /// This set, decoding entities to another scheme if one is given.
    pub fn in_scheme(&self, scheme: Option<Scheme>) -> Self {
        match scheme
            .filter(|&scheme| scheme != Scheme::Plain && scheme != self.scheme && !self.is_plain())
        {
            Some(scheme) => Self::build(
                scheme,
                self.inner,
                self.spelling.clone().able_to_write(scheme),
                self.kinds.clone(),
            ),
            None => self.clone(),
        }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Only plain tags from a corpus without a single label make an empty set.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The tag's name in the inner scheme.
    pub fn name(&self, tag: u32) -> &str {
        &self.names[tag as usize]
    }

    pub fn is_plain(&self) -> bool {
        self.scheme == Scheme::Plain
    }

    /// The scheme in which [`decode`](Self::decode) writes.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The entity types, or the plain tags.
    pub fn kinds(&self) -> &[String] {
        self.kinds.list()
    }

    /// Whether `next` may come after `previous`, where `None` is the edge of the sentence.
    pub fn may_follow(&self, previous: Option<u32>, next: Option<u32>) -> bool {
        if self.is_plain() {
            return true;
        }
        let previous = self.label(previous.unwrap_or(0));
        let next = self.label(next.unwrap_or(0));
        let must_continue = next.role.is_continuation()
            || (self.inner == InnerScheme::Bioes && previous.role.is_open());
        !must_continue || next.continues(&previous)
    }

    /// The tags that each token's label leaves possible. A legal path through them always exists.
    pub fn targets(&self, sentence: &Sentence) -> Vec<Target> {
        if self.is_plain() {
            let tag = |label: Option<&str>| self.kinds.find(label?);
            return sentence
                .labels()
                .map(|label| tag(label).map_or(Target::Any, Target::Tag))
                .collect();
        }
        let outside = |label: Option<&str>| match label {
            Some(_) if !sentence.is_plain() => Target::Tag(0),
            _ => Target::Any,
        };
        let mut targets: Vec<Target> = sentence.labels().map(outside).collect();
        for span in sentence.spans() {
            let kind = self.kinds.find(span.kind);
            let extents = sentence.extents(&span);
            for (token, target) in targets
                .iter_mut()
                .enumerate()
                .take(span.end)
                .skip(span.start)
            {
                *target = kind.map_or(Target::Any, |kind| {
                    self.target_within(kind, extents.clone(), token)
                });
            }
        }
        targets
    }

    /// The tags that `token` has in an entity of type `kind`, over all `extents` that the entity
    /// may have.
    fn target_within(
        &self,
        kind: u32,
        extents: impl Iterator<Item = Span<()>>,
        token: usize,
    ) -> Target {
        let first = 1 + kind * self.block();
        let roles = extents.map(|extent| self.inner_scheme().role(&extent, token, false));
        let members = roles.fold(0u8, |members, role| members | 1 << role as u8);
        if members.is_power_of_two() {
            Target::Tag(first + members.trailing_zeros())
        } else {
            Target::Among { first, members }
        }
    }

    /// The gold tags. `None` where the token is unlabelled, its label is not in this set, or its
    /// tag depends on what an unlabelled neighbour is.
    pub fn encode(&self, sentence: &Sentence) -> Vec<Option<u32>> {
        self.targets(sentence).iter().map(Target::tag).collect()
    }

    /// The labels for `tags`, in the user's scheme and spelling. An illegal sequence is read by
    /// conlleval's rule.
    pub fn decode(&self, tags: &[u32]) -> Vec<&str> {
        if self.is_plain() {
            return tags.iter().map(|&tag| self.name(tag)).collect();
        }
        let mut labels = vec![self.spelling.outside.as_str(); tags.len()];
        for (span, adjacent) in with_adjacency(spans(tags.len(), |i| self.label(tags[i]))) {
            for (i, label) in labels
                .iter_mut()
                .enumerate()
                .take(span.end)
                .skip(span.start)
            {
                *label =
                    &self.labels[span.kind as usize][self.scheme.role(&span, i, adjacent) as usize];
            }
        }
        labels
    }

    /// The entities in `tags`, by conlleval's rule. Plain tags have none.
    pub fn spans(&self, tags: &[u32]) -> Vec<Span<&str>> {
        let tags = if self.is_plain() { &[] } else { tags };
        spans(tags.len(), |i| self.label(tags[i]))
            .map(|Span { start, end, kind }| Span {
                start,
                end,
                kind: self.kinds()[kind as usize].as_str(),
            })
            .collect()
    }

    /// The role and the type number of an entity tag.
    pub fn label(&self, tag: u32) -> Label<u32> {
        match tag.checked_sub(1) {
            None => Label {
                role: Role::Outside,
                kind: 0,
            },
            Some(tag) => Label {
                role: ROLES[(tag % self.block()) as usize],
                kind: tag / self.block(),
            },
        }
    }

    /// The number of a tag's entity type, or of a plain tag itself. `O` has none.
    pub fn kind(&self, tag: u32) -> Option<u32> {
        if self.is_plain() {
            Some(tag)
        } else {
            Some(tag.checked_sub(1)? / self.block())
        }
    }

    /// The role and the type number of a label that [`decode`](Self::decode) gave. A plain tag is a
    /// whole entity.
    pub fn parse(&self, label: &str) -> Label<u32> {
        let parsed = if self.is_plain() {
            Some((b'S', label))
        } else {
            self.spelling.parse(label)
        };
        let known = parsed.and_then(|(letter, kind)| {
            Some(Label {
                role: Role::of(letter),
                kind: self.kinds.find(kind)?,
            })
        });
        known.unwrap_or(Label {
            role: Role::Outside,
            kind: 0,
        })
    }

    /// The number of an entity type or a plain tag, in any letter case.
    pub fn find_kind(&self, name: &str) -> Option<u32> {
        self.kinds.find(name)
    }

    /// The tag that `token` has within `span`.
    pub fn tag_in(&self, span: &Span<u32>, token: usize) -> u32 {
        if self.is_plain() {
            span.kind
        } else {
            1 + span.kind * self.block() + self.inner_scheme().role(span, token, false) as u32
        }
    }

    fn inner_scheme(&self) -> Scheme {
        if self.inner == InnerScheme::Bio {
            Scheme::Iob2
        } else {
            Scheme::Bioes
        }
    }

    fn block(&self) -> u32 {
        if self.inner == InnerScheme::Bio { 2 } else { 4 }
    }
}

impl From<TagSet> for Stored {
    fn from(set: TagSet) -> Self {
        Self {
            names: set.kinds().to_vec(),
            scheme: set.scheme,
            inner: set.inner,
            spelling: set.spelling,
        }
    }
}

impl TryFrom<Stored> for TagSet {
    type Error = Error;

    fn try_from(
        Stored {
            scheme,
            inner,
            spelling,
            names,
        }: Stored,
    ) -> Result<Self, Error> {
        let require = |holds: bool, otherwise| {
            if holds {
                Ok(())
            } else {
                Err(Error::TagSet(otherwise))
            }
        };
        let printable =
            |name: &String| name.len() <= limits::LABEL_BYTES && !name.contains(char::is_control);
        require(
            names.len() <= limits::LABELS,
            "it has more labels than the limit",
        )?;
        require(
            names.iter().chain([&spelling.outside]).all(printable),
            "a label is too long or not printable",
        )?;
        require(
            !spelling.outside.is_empty() && matches!(spelling.joiner, '-' | '_'),
            "its spelling is unknown",
        )?;
        require(
            scheme != Scheme::Plain || !(names.is_empty() || names.contains(&String::new())),
            "a tag is missing",
        )?;
        let mut kinds = Names::default();
        require(
            names
                .iter()
                .enumerate()
                .all(|(i, name)| kinds.add(name) as usize == i),
            "a label is repeated",
        )?;
        Ok(Self::build(scheme, inner, spelling, kinds))
    }
}
