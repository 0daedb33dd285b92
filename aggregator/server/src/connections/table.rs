//! Who holds the server's TCP connections, and which of them gives way to a new one.
//!
//! A connection is a stranger's until it shows a token, a session or an agent's certificate. Only
//! strangers' are ever closed, and some room is always theirs, so a newcomer always gets in.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

/// Each costs memory too, however many descriptors there are.
const MAX_STRANGERS: usize = 4096;
const MAX_OF_ONE_CALLER: usize = 256;

/// Serials rise, so the lowest is the oldest.
#[derive(Clone, Copy)]
pub struct Id {
    pub address: IpAddr,
    pub serial: u64,
}

/// `T` is what keeps a connection open.
pub struct Table<T> {
    capacity: usize,
    strangers: HashMap<IpAddr, BTreeMap<u64, T>>,
    stranger_count: usize,
    known: HashMap<u64, (String, T)>,
    counts_by_caller: HashMap<String, usize>,
}

impl<T> Table<T> {
    pub fn new(capacity: usize) -> Self {
        let (strangers, known, counts_by_caller) = Default::default();
        Self { capacity, strangers, stranger_count: 0, known, counts_by_caller }
    }

    /// If there is no room, it drops the oldest stranger of the address that has most.
    pub fn add(&mut self, id: Id, keeper: T) {
        if self.stranger_count >= MAX_STRANGERS.min(self.capacity - self.known.len()) {
            let oldest = self.strangers.iter().filter_map(|(&address, connections)| {
                Some((connections.len(), Id { address, serial: *connections.keys().next()? }))
            });
            let oldest = oldest.max_by_key(|(count, id)| (*count, Reverse(id.serial)));
            oldest.and_then(|(_, id)| self.take_stranger(id));
        }
        self.strangers.entry(id.address).or_default().insert(id.serial, keeper);
        self.stranger_count += 1;
    }

    /// Past a caller's share, their further connections stay strangers'.
    pub fn recognise(&mut self, id: Id, caller: &str) {
        let count = self.counts_by_caller.get(caller).copied().unwrap_or(0);
        let has_room = self.known.len() < self.capacity * 7 / 8
            && count < MAX_OF_ONE_CALLER.min(self.capacity / 4);
        if has_room && let Some(keeper) = self.take_stranger(id) {
            self.known.insert(id.serial, (caller.into(), keeper));
            self.counts_by_caller.insert(caller.into(), count + 1);
        }
    }

    pub fn remove(&mut self, id: Id) {
        self.take_stranger(id);
        if let Some((caller, _)) = self.known.remove(&id.serial)
            && let Some(count @ 2..) = self.counts_by_caller.remove(&caller)
        {
            self.counts_by_caller.insert(caller, count - 1);
        }
    }

    fn take_stranger(&mut self, id: Id) -> Option<T> {
        let of_address = self.strangers.get_mut(&id.address)?;
        let keeper = of_address.remove(&id.serial)?;
        if of_address.is_empty() {
            self.strangers.remove(&id.address);
        }
        self.stranger_count -= 1;
        Some(keeper)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::{Rc, Weak};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn connect(table: &mut Table<Rc<()>>, host: u8, serial: u64) -> (Id, Weak<()>) {
        let (id, keeper) = (Id { address: [127, 0, 0, host].into(), serial }, Rc::new(()));
        let connection = Rc::downgrade(&keeper);
        table.add(id, keeper);
        (id, connection)
    }

    fn is_open(connection: &(Id, Weak<()>)) -> bool {
        connection.1.strong_count() > 0
    }

    #[test]
    fn a_flood_from_one_address_closes_only_its_own_connections() {
        let mut table = Table::new(8);
        let (known, slow) = (connect(&mut table, 9, 0), connect(&mut table, 1, 1));
        table.recognise(known.0, "ana");
        let flood = Vec::from_iter((2..100).map(|serial| connect(&mut table, 9, serial)));
        assert!(is_open(&known) && is_open(&slow));
        assert_eq!(flood.iter().position(is_open), Some(flood.len() - 6));
    }

    #[test]
    fn one_caller_cannot_keep_every_connection() {
        let mut table = Table::new(8);
        let mut of = |caller, serial| {
            let connection = connect(&mut table, 1, serial);
            table.recognise(connection.0, caller);
            connection
        };
        let (first, other) =
            (Vec::from_iter((0..20).map(|serial| of("ana", serial))), of("bo", 20));
        (21..40).for_each(|serial| drop(of("ana", serial)));
        assert_eq!((first.iter().filter(|it| is_open(it)).count(), is_open(&other)), (2, true));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_newcomer_always_gets_in_and_the_cap_always_holds(
            actions in prop::collection::vec((0..4_u8, 0..9_u8, any::<prop::sample::Index>()), 0..200),
        ) {
            let (mut table, mut all) = (Table::new(16), Vec::new());
            for (serial, (action, who, which)) in (0..).zip(actions) {
                all.push(connect(&mut table, who, serial));
                prop_assert!(is_open(&all[all.len() - 1]));
                prop_assert!(all.iter().filter(|it| is_open(it)).count() <= 16);
                match action {
                    0 => table.remove(which.get(&all).0),
                    1 => {}
                    _ => table.recognise(all[all.len() - 1].0, &who.to_string()),
                }
            }
            all.iter().for_each(|(id, _)| table.remove(*id));
            prop_assert!(table.strangers.is_empty() && table.counts_by_caller.is_empty());
        }
    }
}
