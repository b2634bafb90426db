//! Turns raw text into features for a tagger.
