//! A row-major matrix on a device.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis};
use parking_lot::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use super::matmul::{Packed, matrix};
use super::memory::Memory;
use super::{Batch, Cpu, Device, Error, Floats, Result, Rows};

/// Clones share their memory. That is a whole allocation, so that checkers see overruns.
#[derive(Clone)]
pub struct Tensor(Arc<Shared>);

struct Shared {
    rows: Rows,
    columns: usize,
    storage: RwLock<Storage>,
    packing: RwLock<Packing>,
}

enum Storage {
    Unallocated,
    Reference(Vec<f64>),
    Cpu(Floats),
    Gpu(Memory),
}

/// The tensor as a right operand of the CPU's matrix product.
#[derive(Default)]
struct Packing {
    /// The vector width that it was packed for and whether as integers, unless the tensor was
    /// written since.
    arithmetic: Option<(usize, bool)>,
    blocks: Vec<Packed>,
}

impl Storage {
    fn zeros(device: &Device, length: usize) -> Result<Storage> {
        Ok(match device {
            Device::Reference => Storage::Reference(vec![0.0; length]),
            Device::Cpu(_) => Storage::Cpu(Floats::zeros(length)),
            // Kernels index with 32 bits.
            Device::Gpu(_) if length > i32::MAX as usize => {
                Err(Error::TooLarge(format!("a tensor of {length} numbers")))?
            }
            Device::Gpu(gpu) => Storage::Gpu(Memory::zeros(gpu, length)?),
        })
    }
}

impl Tensor {
    /// A tensor of zeros. With varying rows it has memory for none until [`Tensor::reserve`].
    pub fn zeros(device: &Device, rows: Rows, columns: usize) -> Result<Tensor> {
        let tensor = Tensor::unallocated(rows, columns);
        tensor.reserve(device, &Batch::default())?;
        Ok(tensor)
    }

    /// A shape that is on no device yet.
    pub fn unallocated(rows: Rows, columns: usize) -> Tensor {
        let storage = RwLock::new(Storage::Unallocated);
        Tensor(Arc::new(Shared {
            rows,
            columns,
            storage,
            packing: RwLock::default(),
        }))
    }

    pub fn from_floats(device: &Device, columns: usize, floats: &[f32]) -> Result<Tensor> {
        let tensor = Tensor::zeros(device, Rows::Fixed(floats.len() / columns), columns)?;
        tensor.upload(floats)?;
        Ok(tensor)
    }

    pub fn is_on(&self, device: &Device) -> bool {
        match (&*self.0.storage.read(), device) {
            (Storage::Reference(_), Device::Reference) | (Storage::Cpu(_), Device::Cpu(_)) => true,
            (Storage::Gpu(memory), Device::Gpu(gpu)) => memory.is_on(gpu),
            _ => false,
        }
    }

    /// This tensor on `device`: itself if it is there already, or else a copy.
    pub fn to(&self, device: &Device) -> Result<Tensor> {
        if self.is_on(device) {
            Ok(self.clone())
        } else {
            self.copy_to(device)
        }
    }

    pub fn copy_to(&self, device: &Device) -> Result<Tensor> {
        let copy = Tensor::zeros(device, self.rows(), self.columns())?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// Overwrites this tensor with `source`, which has the same fixed shape and may be on another
    /// device.
    pub fn assign(&self, source: &Tensor) -> Result<()> {
        assert_eq!(
            (self.height(), self.columns()),
            (source.height(), source.columns()),
            "assign: the shapes"
        );
        match (&mut *self.storage_mut(), &*source.0.storage.read()) {
            (Storage::Cpu(to), Storage::Gpu(from)) => return from.download(to),
            (Storage::Gpu(to), Storage::Gpu(from)) if to.is_beside(from) => {
                return to.paste(0, from, self.height() * self.columns());
            }
            _ => {}
        }
        source.inspect(&Batch::default(), |floats| self.upload(floats))?
    }

    pub fn rows(&self) -> Rows {
        self.0.rows
    }

    /// The rows of a tensor whose size is fixed.
    pub fn height(&self) -> usize {
        match self.rows() {
            Rows::Fixed(rows) => rows,
            Rows::Varying(_) => panic!("this tensor's rows depend on the batch"),
        }
    }

    pub fn columns(&self) -> usize {
        self.0.columns
    }

    pub fn is(&self, other: &Tensor) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Its floats in `batch`.
    pub(crate) fn length(&self, batch: &Batch) -> usize {
        batch.size(self.rows()) * self.columns()
    }

    /// The same for all clones, and for no other tensor that exists.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Gives it zeros for the rows of `capacity`.
    pub(crate) fn reserve(&self, device: &Device, capacity: &Batch) -> Result<()> {
        self.allocate(device, self.length(capacity))
    }

    pub(crate) fn allocate(&self, device: &Device, floats: usize) -> Result<()> {
        *self.storage_mut() = Storage::zeros(device, floats)?;
        Ok(())
    }

    pub(crate) fn release(&self) {
        *self.storage_mut() = Storage::Unallocated;
    }

    /// Takes over the memory of `other` as it is, and leaves that with none.
    pub(crate) fn take_memory(&self, other: &Tensor) {
        let memory = std::mem::replace(&mut *other.storage_mut(), Storage::Unallocated);
        *self.storage_mut() = memory;
    }

    fn storage_mut(&self) -> RwLockWriteGuard<'_, Storage> {
        self.0.packing.write().arithmetic = None;
        self.0.storage.write()
    }

    /// Overwrites the first elements.
    pub fn upload(&self, floats: &[f32]) -> Result<()> {
        match &mut *self.storage_mut() {
            Storage::Reference(exact) => exact[..floats.len()]
                .iter_mut()
                .zip(floats)
                .for_each(|(to, &from)| *to = from.into()),
            Storage::Cpu(host) => host[..floats.len()].copy_from_slice(floats),
            Storage::Gpu(memory) => memory.upload(floats)?,
            Storage::Unallocated => panic!("upload: the tensor has no memory"),
        }
        Ok(())
    }

    /// Shows the batch's rows to `look`, copying them only from another device.
    pub fn inspect<T>(&self, batch: &Batch, look: impl FnOnce(&[f32]) -> T) -> Result<T> {
        let length = self.length(batch);
        Ok(match &*self.0.storage.read() {
            Storage::Reference(exact) => look(
                &exact[..length]
                    .iter()
                    .map(|&x| x as f32)
                    .collect::<Vec<f32>>(),
            ),
            Storage::Cpu(host) => look(&host[..length]),
            Storage::Gpu(memory) => {
                let mut floats = vec![0.0; length];
                memory.download(&mut floats)?;
                look(&floats)
            }
            Storage::Unallocated => {
                panic!("the tensor has no memory; a result that is read after a step must be kept")
            }
        })
    }

    pub fn download(&self, batch: &Batch) -> Result<Vec<f32>> {
        self.inspect(batch, <[f32]>::to_vec)
    }

    /// Copies the batch's rows of `source`, on the same device, to the rows from `first_row` on.
    pub fn paste(&self, first_row: usize, source: &Tensor, batch: &Batch) -> Result<()> {
        let at = first_row * self.columns();
        let length = source.length(batch);
        match (&mut *self.storage_mut(), &*source.0.storage.read()) {
            (Storage::Reference(to), Storage::Reference(from)) => {
                to[at..at + length].copy_from_slice(&from[..length])
            }
            (Storage::Cpu(to), Storage::Cpu(from)) => {
                to[at..at + length].copy_from_slice(&from[..length])
            }
            (Storage::Gpu(to), Storage::Gpu(from)) => to.paste(at, from, length)?,
            _ => panic!("paste: the tensors are on different devices"),
        }
        Ok(())
    }

    /// On the reference device, a copy of the batch's rows.
    pub fn get(&self, batch: &Batch) -> Array2<f64> {
        let Storage::Reference(exact) = &*self.0.storage.read() else {
            panic!("the tensor is not on the reference")
        };
        let shape = (batch.size(self.rows()), self.columns());
        Array2::from_shape_vec(shape, exact[..self.length(batch)].to_vec())
            .expect("the length is that of the shape")
    }

    /// On the reference device, overwrites the first rows.
    pub fn set(&self, values: ArrayView2<f64>) {
        assert_eq!(values.ncols(), self.columns(), "set: columns");
        let Storage::Reference(exact) = &mut *self.storage_mut() else {
            panic!("the tensor is not on the reference")
        };
        exact[..values.len()]
            .iter_mut()
            .zip(values)
            .for_each(|(to, &from)| *to = from);
    }

    /// On the CPU, the batch's rows.
    pub fn read(&self, batch: &Batch) -> MappedRwLockReadGuard<'_, [f32]> {
        RwLockReadGuard::map(self.0.storage.read(), |storage| match storage {
            Storage::Cpu(host) => &host[..self.length(batch)],
            _ => panic!("the tensor is not on the CPU"),
        })
    }

    pub fn write(&self, batch: &Batch) -> MappedRwLockWriteGuard<'_, [f32]> {
        RwLockWriteGuard::map(self.storage_mut(), |storage| match storage {
            Storage::Cpu(host) => &mut host[..self.length(batch)],
            _ => panic!("the tensor is not on the CPU"),
        })
    }

    /// On the CPU, the tensor cut into `blocks` equal runs of rows, each packed. This is kept until
    /// the next write.
    pub fn packed(&self, cpu: &Cpu, blocks: usize) -> MappedRwLockReadGuard<'_, [Packed]> {
        let arithmetic = Some((cpu.lanes(), cpu.uses_integers()));
        let is_current =
            |packing: &Packing| packing.arithmetic == arithmetic && packing.blocks.len() == blocks;
        let mut packing = self.0.packing.read();
        if !is_current(&packing) {
            drop(packing);
            let mut stale = self.0.packing.write();
            if !is_current(&stale) {
                let floats = self.read(&Batch::default());
                let whole = matrix(&floats, self.columns());
                stale.blocks.resize_with(blocks, Packed::default);
                for (block, packed) in whole
                    .axis_chunks_iter(Axis(0), self.height() / blocks)
                    .zip(&mut stale.blocks)
                {
                    cpu.pack(block, packed);
                }
                stale.arithmetic = arithmetic;
            }
            packing = RwLockWriteGuard::downgrade(stale);
        }
        RwLockReadGuard::map(packing, |packing| packing.blocks.as_slice())
    }

    /// On a GPU, the address of the first element.
    pub fn address(&self) -> u64 {
        match &*self.0.storage.read() {
            Storage::Gpu(memory) => memory.address(),
            _ => panic!("the tensor is not on a GPU"),
        }
    }
}
