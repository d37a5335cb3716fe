//! No code, only a manifest, which lets candle be built once for each profile.
//!
//! cargo gives a dependency the features that the packages of one command ask for. If two commands
//! differ in one feature of anything below candle, the second builds candle again, for minutes. So
//! this manifest asks for every feature that only some commands would turn on, and each package
//! depends on it: the published ones only in their tests, through `test-support`.
//!
//! `cargo xtask ci` fails, naming the feature, when a new dependency needs a line here.
