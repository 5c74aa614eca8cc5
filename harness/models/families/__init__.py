"""Each file here is a `model.family`: a `Config`, and a `Decoder` (or a whole `Model`)."""
