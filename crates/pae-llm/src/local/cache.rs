//! The attention cache, kept so that no prefix of a recent prompt is read twice.
//!
//! Recent sequences form a tree. One path of it is live, in buffers that the network reads and appends to. The
//! other branches are put aside at half precision, and each token of the tree is held once.

use std::{collections::VecDeque, ops::Range};

use candle_core::{DType, Device, Result, Tensor};

/// Branches put aside get what the live path leaves of this.
const BUDGET_BYTES: usize = 1100 << 20;
const MAX_BRANCHES: usize = 64;
/// The live buffers grow in steps of this many tokens.
const GROWTH: usize = 256;

pub(super) struct Cache {
    tokens: Vec<u32>,
    /// The keys, then the values, of each layer in turn, as heads × capacity × head size.
    buffers: Vec<Tensor>,
    capacity: usize,
    numbers_per_token: usize,
    budget_bytes: usize,
    /// Least recently used first.
    branches: VecDeque<Branch>,
}

/// The keys and values of `tokens[start..]`.
struct Branch {
    tokens: Vec<u32>,
    start: usize,
    buffers: Vec<Tensor>,
}

impl Cache {
    pub(super) fn new(layers: usize, heads: usize, head_size: usize) -> Result<Self> {
        let empty = |_| Tensor::zeros((heads, GROWTH, head_size), DType::F32, &Device::Cpu);
        Ok(Self {
            tokens: Vec::new(),
            buffers: (0..2 * layers).map(empty).collect::<Result<_>>()?,
            capacity: GROWTH,
            numbers_per_token: 2 * layers * heads * head_size,
            budget_bytes: BUDGET_BYTES,
            branches: VecDeque::new(),
        })
    }

    /// How many tokens the live path has.
    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Makes the live path the longest known prefix of `wanted`.
    pub(super) fn seek(&mut self, wanted: &[u32]) -> Result<()> {
        let shared = shared_prefix(&self.tokens, wanted);
        if shared < self.len() {
            let buffers = copy(&self.buffers, shared..self.len(), DType::F16)?;
            self.branches.push_back(Branch { tokens: self.tokens.clone(), start: shared, buffers });
            self.tokens.truncate(shared);
        }
        if self.capacity > wanted.len() + 5 * GROWTH {
            self.resize(wanted.len())?;
        }
        loop {
            let continues = |branch: &Branch| {
                branch.start <= self.len() && shared_prefix(&branch.tokens, wanted) > self.len()
            };
            let found = self.branches.iter().position(continues);
            let Some(branch) = found.and_then(|at| self.branches.remove(at)) else { return self.evict() };
            let (from, to) = (self.len(), shared_prefix(&branch.tokens, wanted));
            self.reserve(to - from)?;
            for (live, aside) in self.buffers.iter().zip(&branch.buffers) {
                live.slice_set(
                    &aside.narrow(1, from - branch.start, to - from)?.to_dtype(DType::F32)?,
                    1,
                    from,
                )?;
            }
            self.commit(&wanted[from..to]);
            // What nobody asked for again is the first to go.
            if to < branch.tokens.len() {
                self.branches.push_front(branch.part(to..branch.tokens.len())?);
            }
        }
    }

    /// The live path at half precision, as buffers × heads × tokens × head size.
    pub(super) fn export(&self) -> Result<Tensor> {
        Tensor::stack(&copy(&self.buffers, 0..self.len(), DType::F16)?, 0)
    }

    /// Extends the live path to `tokens`, given what was [exported](Self::export) for them.
    pub(super) fn import(&mut self, tokens: &[u32], exported: &Tensor) -> Result<()> {
        let (from, count) = (self.len(), tokens.len() - self.len());
        self.reserve(count)?;
        for (index, live) in self.buffers.iter().enumerate() {
            live.slice_set(&exported.get(index)?.narrow(1, from, count)?.to_dtype(DType::F32)?, 1, from)?;
        }
        self.commit(&tokens[from..]);
        Ok(())
    }

    /// Makes room for `count` more tokens.
    pub(super) fn reserve(&mut self, count: usize) -> Result<()> {
        if self.len() + count > self.capacity { self.resize(self.len() + count) } else { Ok(()) }
    }

    /// Writes one layer's keys and values for the tokens being read, and gives those of the whole path.
    pub(super) fn extend(&self, layer: usize, keys: &Tensor, values: &Tensor) -> Result<(Tensor, Tensor)> {
        let extend = |buffer: &Tensor, new: &Tensor| {
            buffer.slice_set(new, 1, self.len())?;
            buffer.narrow(1, 0, self.len() + new.dim(1)?)
        };
        Ok((extend(&self.buffers[2 * layer], keys)?, extend(&self.buffers[2 * layer + 1], values)?))
    }

    /// Records that every layer has been extended by `tokens`.
    pub(super) fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    fn resize(&mut self, tokens: usize) -> Result<()> {
        self.capacity = (tokens + 1).next_multiple_of(GROWTH);
        self.evict()?;
        for buffer in &mut self.buffers {
            let (heads, _, size) = buffer.dims3()?;
            let resized = Tensor::zeros((heads, self.capacity, size), DType::F32, &Device::Cpu)?;
            if !self.tokens.is_empty() {
                resized.slice_set(&buffer.narrow(1, 0, self.tokens.len())?.contiguous()?, 1, 0)?;
            }
            *buffer = resized;
        }
        Ok(())
    }

    /// Prunes the least recently used branches from their tips, since their stems are likelier to be shared.
    fn evict(&mut self) -> Result<()> {
        let live_bytes = self.capacity * self.numbers_per_token * DType::F32.size_in_bytes();
        let room = self.budget_bytes.saturating_sub(live_bytes)
            / self.numbers_per_token
            / DType::F16.size_in_bytes();
        self.branches.drain(..self.branches.len().saturating_sub(MAX_BRANCHES));
        let mut excess = self.branches.iter().map(Branch::len).sum::<usize>().saturating_sub(room);
        while excess > 0
            && let Some(oldest) = self.branches.pop_front()
        {
            if oldest.len() > excess {
                self.branches.push_front(oldest.part(oldest.start..oldest.tokens.len() - excess)?);
            }
            excess = excess.saturating_sub(oldest.len());
        }
        Ok(())
    }
}

impl Branch {
    fn len(&self) -> usize {
        self.tokens.len() - self.start
    }

    fn part(&self, places: Range<usize>) -> Result<Self> {
        let buffers = copy(&self.buffers, places.start - self.start..places.end - self.start, DType::F16)?;
        Ok(Self { tokens: self.tokens[..places.end].to_vec(), start: places.start, buffers })
    }
}

/// A copy, not a view, so that the rest of each buffer can be freed or overwritten.
fn copy(buffers: &[Tensor], places: Range<usize>, kind: DType) -> Result<Vec<Tensor>> {
    let copy =
        |buffer: &Tensor| buffer.narrow(1, places.start, places.len())?.force_contiguous()?.to_dtype(kind);
    buffers.iter().map(copy).collect()
}

pub(super) fn shared_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stands in for keys and values: it depends on the whole prefix, and half precision holds it exactly.
    fn mark(prefix: &[u32]) -> f32 {
        prefix.iter().fold(1, |hash, token| (hash * 31 + token + 1) % 2039) as f32
    }

    /// Reads `prompt`, checks everything that the network would then see, and gives how many tokens were reused.
    fn read(cache: &mut Cache, prompt: &[u32]) -> usize {
        cache.seek(&prompt[..prompt.len() - 1]).unwrap();
        let reused = cache.len();
        let marks: Vec<_> = (1..=prompt.len()).map(|end| mark(&prompt[..end])).collect();
        let new = Tensor::from_slice(&marks[reused..], (1, prompt.len() - reused, 1), &Device::Cpu).unwrap();
        cache.reserve(prompt.len() - reused).unwrap();
        let (keys, values) = cache.extend(0, &new, &new).unwrap();
        cache.commit(&prompt[reused..]);
        for seen in [keys, values] {
            assert_eq!(seen.flatten_all().unwrap().to_vec1::<f32>().unwrap(), marks);
        }
        reused
    }

    #[test]
    fn interleaved_prompts_each_keep_their_prefix() {
        let cache = &mut Cache::new(1, 1, 1).unwrap();
        assert_eq!(read(cache, &[1, 2, 3, 4, 5]), 0);
        assert_eq!(read(cache, &[1, 2, 3, 9, 9]), 3);
        assert_eq!(read(cache, &[7, 7, 7]), 0);
        assert_eq!(read(cache, &[1, 2, 3, 4, 5, 6]), 5);
        assert_eq!(read(cache, &[1, 2, 3, 9, 9]), 4);
    }

    #[test]
    fn an_exported_prefix_is_not_read_again() {
        let [first, second] = &mut [(); 2].map(|()| Cache::new(1, 1, 1).unwrap());
        read(first, &[1, 2, 3]);
        read(second, &[1]);
        second.import(&[1, 2, 3], &first.export().unwrap()).unwrap();
        assert_eq!(read(second, &[1, 2, 3, 4]), 3);
    }

    #[test]
    fn random_prompts_see_their_own_keys_within_the_budget() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut cache = Cache { budget_bytes: 12_000, ..Cache::new(1, 1, 1).unwrap() };
        let mut prompts = vec![vec![0]];
        let mut reused = 0;
        for _ in 0..100 {
            let mut prompt = prompts[random.usize(prompts.len().saturating_sub(5)..prompts.len())].clone();
            prompt.truncate(random.usize(..=prompt.len()));
            prompt.extend((0..random.usize(1..600)).map(|_| random.u32(..3)));
            reused += read(&mut cache, &prompt);
            let aside: usize = cache.branches.iter().map(Branch::len).sum();
            assert!(aside == 0 || aside * 4 + cache.capacity * 8 <= cache.budget_bytes);
            prompts.push(prompt);
        }
        assert!(reused > 5_000, "{reused}");
    }
}
