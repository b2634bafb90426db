//! The order in which the CPU takes the steps of some sequences in one direction.
//!
//! A node is one step. Sequences that read a table and begin with the same ids share those nodes,
//! so the nodes form a forest. All children of a node also share its product with the weights,
//! which is most of a step's work. Nodes with children therefore have a *slot*: a row in the
//! matrices that are multiplied.

use std::ops::Range;

use super::Recurrence;
use crate::device::Batch;

pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Node {
    pub input_row: u32,
    /// The parent's slot.
    pub parent: u32,
    pub slot: u32,
}

/// The nodes of one depth.
pub struct Level {
    pub nodes: Range<usize>,
    /// The slots of their parents.
    pub parents: Range<usize>,
    pub outputs: Range<usize>,
}

#[derive(Default)]
pub struct Forest {
    pub nodes: Vec<Node>,
    pub levels: Vec<Level>,
    pub slots: usize,
    /// Each node whose state is output, with its row of the output, in the order of nodes.
    pub outputs: Vec<(u32, u32)>,
    /// Each unfinished sequence, with the node that it has reached.
    running: Vec<(usize, u32)>,
}

impl Forest {
    pub fn plan(
        &mut self,
        over: &Recurrence,
        batch: &Batch,
        direction: usize,
        sequences: Range<usize>,
    ) {
        let Forest {
            nodes,
            levels,
            slots,
            outputs,
            running,
        } = self;
        let offsets = batch.get(over.sequences.offsets);
        let rows = |sequence: usize| offsets[sequence] as usize..offsets[sequence + 1] as usize;
        let input_row = |sequence, step| {
            over.input_row(batch, over.row(&rows(sequence), direction, step)) as u32
        };
        nodes.clear();
        levels.clear();
        outputs.clear();
        *slots = 0;
        running.extend(sequences.map(|sequence| (sequence, NONE)));
        if over.lookup.is_some() {
            let ids =
                |sequence| (0..rows(sequence).len()).map(move |step| input_row(sequence, step));
            running.sort_unstable_by(|a, b| ids(a.0).cmp(ids(b.0)).then(a.0.cmp(&b.0)));
        }
        while !running.is_empty() {
            let step = levels.len();
            let first_node = nodes.len();
            let first_slot = *slots;
            let first_output = outputs.len();
            running.retain_mut(|(sequence, reached)| {
                let parent = nodes.get_mut(*reached as usize).map_or(NONE, |parent| {
                    if parent.slot == NONE {
                        parent.slot = *slots as u32;
                        *slots += 1;
                    }
                    parent.slot
                });
                let input_row = input_row(*sequence, step);
                if nodes[first_node..]
                    .last()
                    .is_none_or(|last| (last.parent, last.input_row) != (parent, input_row))
                {
                    nodes.push(Node {
                        input_row,
                        parent,
                        slot: NONE,
                    });
                }
                *reached = nodes.len() as u32 - 1;
                let goes_on = step + 1 < rows(*sequence).len();
                match over.ends_only {
                    true if goes_on => {}
                    true => outputs.push((*reached, *sequence as u32)),
                    false => {
                        outputs.push((*reached, over.row(&rows(*sequence), direction, step) as u32))
                    }
                }
                goes_on
            });
            let nodes = first_node..nodes.len();
            let outputs = first_output..outputs.len();
            levels.push(Level {
                nodes,
                parents: first_slot..*slots,
                outputs,
            });
        }
    }
}
