//! Trains on the sample, scores the model and tags a sentence:
//! `cargo run --release --example train_and_tag`.

use std::sync::atomic::AtomicBool;

use nishan::{Corpus, Device, Event, Model, Pipeline, ReadOptions, Request, evaluate};

fn main() -> anyhow::Result<()> {
    let device = Device::cpu(None)?;
    let out = tempfile::tempdir()?;
    let request = Request {
        train: vec!["examples/sample/train.conll".into()],
        dev: vec!["examples/sample/dev.conll".into()],
        out: out.path().into(),
        assignments: vec!["training.epochs=10".into()],
        ..Request::default()
    };
    request.run(&device, &AtomicBool::new(false), |event| {
        if let Event::Epoch { record, .. } = event {
            println!("epoch {}: dev F1 {:.1}", record.epoch, record.dev_f1);
        }
    })?;

    let mut pipeline = Pipeline::new(&Model::load(out.path(), &device)?)?;
    let test = Corpus::read(
        &["examples/sample/test.conll".into()],
        &ReadOptions::default(),
    )?;
    println!("{}", evaluate(pipeline.tagger(), &test.sentences)?);
    for span in pipeline
        .tag_text("Ayesha Khan flew from Karachi to Hanoi.")?
        .iter()
        .flat_map(|sentence| &sentence.spans)
    {
        println!(
            "{} is {} with probability {:.2}",
            span.text, span.label, span.probability
        );
    }
    Ok(())
}
