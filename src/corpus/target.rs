//! What the labels say of one token's tag.

/// The tags that a token may have. The loss sums over them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Nothing is known.
    Any,
    Tag(u32),
    /// The entity type is known, but an edge is not: tag `first + i` is possible where bit `i` of `members` is set.
    Among {
        first: u32,
        members: u8,
    },
}

impl Target {
    /// The tag, if only one is possible.
    pub fn tag(self) -> Option<u32> {
        match self {
            Target::Tag(tag) => Some(tag),
            _ => None,
        }
    }

    pub fn is_labelled(self) -> bool {
        self != Target::Any
    }

    /// The tags that the label leaves possible. An unlabelled token names none.
    pub fn named(self) -> impl Iterator<Item = u32> + Clone {
        let (first, members) = match self {
            Target::Any => (0, 0),
            Target::Tag(tag) => (tag, 1),
            Target::Among { first, members } => (first, members),
        };
        let width = u8::BITS - members.leading_zeros();
        (0..width).filter(move |bit| members >> bit & 1 == 1).map(move |bit| first + bit)
    }

    pub fn allows(self, tag: u32) -> bool {
        self == Target::Any || self.named().any(|named| named == tag)
    }
}
