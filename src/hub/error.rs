//! What can go wrong with a pretrained model, and what to do about it.

use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no folder {name}\nhelp: give the folder that holds config.json, or a name on the Hugging Face Hub such as FacebookAI/xlm-roberta-base"
    )]
    NoFolder { name: String },
    #[error(
        "{name} is not a folder, and cannot be fetched from the Hugging Face Hub: {cause}\nhelp: check the name and the network; a private model needs HF_TOKEN, and a folder with the model's files needs neither"
    )]
    Download { name: String, cause: String },
    #[error("{name} has no {file}\nhelp: {help}")]
    Missing {
        name: String,
        file: &'static str,
        help: &'static str,
    },
    #[error(
        "{name} has {what}, which the engine cannot run\nhelp: it runs BERT, RoBERTa, XLM-R and DistilBERT, such as FacebookAI/xlm-roberta-base"
    )]
    Unsupported { name: String, what: String },
    #[error("{name} is damaged: {cause}\nhelp: fetch or save the model again")]
    Damaged { name: String, cause: String },
    #[error("cannot read {}", path.display())]
    Read {
        path: PathBuf,
        source: std::io::Error,
    },
}
