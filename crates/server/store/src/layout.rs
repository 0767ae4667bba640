//! What decides how a value is laid out in memory.

use siphasher::sip::SipHasher13;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Clients who cannot guess its key cannot crowd a chunk.
    pub hasher: SipHasher13,
    pub packing: Packing,
}

/// How large a value may grow and stay packed. Each field is the directive of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    /// A number of elements or, from -1 to -5, a size of 4 to 64 kB.
    pub list_max_listpack_size: i32,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub stream_node_max_entries: usize,
    pub stream_node_max_bytes: usize,
    pub hll_sparse_max_bytes: usize,
}

impl Default for Packing {
    fn default() -> Self {
        Self {
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            stream_node_max_entries: 100,
            stream_node_max_bytes: 4096,
            hll_sparse_max_bytes: 3000,
        }
    }
}
