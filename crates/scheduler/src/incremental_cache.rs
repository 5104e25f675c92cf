//! Tables with an entry for each node, which follow the overlay by recomputing only the nodes that have changed.

use crate::change_log::ChangeLog;
use cluster::{NodeId, NodeSet};
use foldhash::HashMap;
use std::{cell::RefCell, hash::Hash, rc::Rc};

/// All tables are dropped when there are more than this. Each takes up to a byte for a node.
const MAX_TABLE_COUNT: usize = 1500;
/// From this many changes on, it pays to visit each node once, in memory order.
const MIN_CHANGES_TO_DEDUPLICATE: usize = 32;

pub(crate) struct IncrementalNodeCache<K, V> {
    tables: RefCell<HashMap<K, Table<V>>>,
    node_count: usize,
}

struct Table<V> {
    cursor: Option<usize>,
    value: Rc<V>,
}

impl<K: Hash + Eq, V: Clone> IncrementalNodeCache<K, V> {
    pub(crate) fn new(node_count: usize) -> Self {
        Self { tables: RefCell::default(), node_count }
    }

    /// `changes` has the node of each change to a load.
    pub(crate) fn get(
        &self,
        key: K,
        changes: &ChangeLog<u32>,
        create: impl FnOnce() -> V,
        mut update: impl FnMut(&mut V, NodeId),
    ) -> Rc<V> {
        let mut tables = self.tables.borrow_mut();
        if tables.len() > MAX_TABLE_COUNT {
            tables.clear();
        }
        let Table { cursor, value } =
            tables.entry(key).or_insert_with(|| Table { cursor: None, value: Rc::new(create()) });
        let table = Rc::make_mut(value);
        match changes.read_since(cursor) {
            Some(unseen) if unseen.len() < MIN_CHANGES_TO_DEDUPLICATE => {
                unseen.iter().for_each(|&node| update(table, node as NodeId))
            }
            Some(unseen) if unseen.len() < 4 * self.node_count => {
                let mut changed = NodeSet::with_capacity(self.node_count);
                unseen.iter().for_each(|&node| changed.insert(node as NodeId));
                changed.ones().for_each(|node| update(table, node));
            }
            _ => (0..self.node_count).for_each(|node| update(table, node)),
        }
        value.clone()
    }
}
