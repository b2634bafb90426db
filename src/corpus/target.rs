//! What the labels say of one token's tag.

use std::sync::Arc;

/// A weight on each tag. The loss sums over the paths of tags, each times its weights. Most targets
/// weigh a few tags with 1 and the rest with 0, and are stored as that set.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// Nothing is known, so every tag weighs 1.
    Any,
    Tag(u32),
    /// The entity type is known, but an edge is not: tag `first + i` is possible where bit `i` of
    /// `members` is set.
    Among {
        first: u32,
        members: u8,
    },
    /// A weight for every tag, such as another model's probabilities. None is negative, and some
    /// are positive.
    Soft(Arc<Vec<f32>>),
}

impl Target {
    /// The tag, if only one is possible.
    pub fn tag(&self) -> Option<u32> {
        match *self {
            Target::Tag(tag) => Some(tag),
            _ => None,
        }
    }

    pub fn is_labelled(&self) -> bool {
        !matches!(self, Target::Any)
    }

    pub fn is_soft(&self) -> bool {
        matches!(self, Target::Soft(_))
    }

    #[inline]
    pub fn weight(&self, tag: u32) -> f32 {
        match *self {
            Target::Any => 1.0,
            Target::Tag(only) => f32::from(tag == only),
            Target::Among { first, members } => {
                let bit = tag.wrapping_sub(first);
                f32::from(bit < u8::BITS && members >> bit & 1 == 1)
            }
            Target::Soft(ref weights) => weights[tag as usize],
        }
    }

    pub fn allows(&self, tag: u32) -> bool {
        self.weight(tag) > 0.0
    }

    /// The tags that the label leaves possible. An unlabelled token names none.
    #[inline]
    pub fn named(&self) -> impl Iterator<Item = u32> + Clone {
        let candidates = match *self {
            Target::Any => 0..0,
            Target::Tag(tag) => tag..tag + 1,
            Target::Among { first, .. } => first..first + u8::BITS,
            Target::Soft(ref weights) => 0..weights.len() as u32,
        };
        candidates.filter(|&tag| self.allows(tag))
    }
}
