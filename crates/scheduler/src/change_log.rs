//! The latest changes to an overlay, from which caches update themselves.

/// Keeps at least `capacity` entries and at most twice as many, however long a search runs.
pub(crate) struct ChangeLog<T> {
    entries: Vec<T>,
    dropped_count: usize,
    capacity: usize,
}

impl<T> ChangeLog<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { entries: Vec::new(), dropped_count: 0, capacity: capacity.max(1) }
    }

    pub(crate) fn push(&mut self, entry: T) {
        if self.entries.len() >= 2 * self.capacity {
            self.entries.drain(..self.capacity);
            self.dropped_count += self.capacity;
        }
        self.entries.push(entry);
    }

    /// Returns the entries after `cursor` and advances it. None if `cursor` is unset or some have been dropped.
    pub(crate) fn read_since(&self, cursor: &mut Option<usize>) -> Option<&[T]> {
        let position = cursor.replace(self.dropped_count + self.entries.len())?;
        Some(&self.entries[position.checked_sub(self.dropped_count)?..])
    }
}
