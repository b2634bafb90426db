//! Criterion's view of the work that `engine bench` times: each op on one thread, on all threads,
//! and on a GPU.

use criterion::{Criterion, criterion_group, criterion_main};
use nishan::bench::Workload;
use nishan::device::Precision;
use nishan::{Device, open_gpu};

fn every_op(criterion: &mut Criterion) {
    let cpus = [("one thread", Some(1)), ("all threads", None)]
        .map(|(name, threads)| (name, Device::cpu(threads).ok()));
    let gpus = Precision::ALL.map(|precision| (precision.name(), open_gpu(0, precision).ok()));
    for (name, device) in cpus.into_iter().chain(gpus) {
        let Some(device) = device else { continue };
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10);
        for workload in Workload::all() {
            let mut prepared = None;
            group.bench_function(workload.name(), |bencher| {
                let prepared = prepared
                    .get_or_insert_with(|| workload.prepare(&device).expect("the work fits"));
                bencher.iter_custom(|times| prepared.run(times).expect("the work runs"));
            });
        }
    }
}

criterion_group!(benches, every_op);
criterion_main!(benches);
