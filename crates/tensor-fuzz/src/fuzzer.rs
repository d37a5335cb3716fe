//! Cases from a key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use det_rng::Key;
use smallvec::SmallVec;

use crate::describe::parameter::Domain;
use crate::generate::elements::Elements;
use crate::generate::recipe::{self, Outline};
use crate::generate::validate;
use crate::saved as token;
use crate::{Case, Description, Error, ErrorKind, Parameters, Result, TensorData};

/// The attempts with one pick of the strict parameters, and in all.
const STRICT_ATTEMPTS: u32 = 1000;
const ATTEMPTS: u32 = 20 * STRICT_ATTEMPTS;

/// Makes the cases of a [`Description`]. Case `k` is a pure function of the key and `k`: the same on every platform and
/// in every later release, and made without the cases before it. It is cheap to clone and to share.
///
/// ```
/// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec};
///
/// let description = Description::new().sizes(["m", "n"], 1..=8).tensor(TensorSpec::new("x", ["m", "n"]).awkward());
/// let fuzzer = Fuzzer::new(Key::new(42), description)?;
/// let case = fuzzer.case(1_000_000)?;
/// assert_eq!(case.tensor("x")?.layout().shape()[0], case.parameters().size("m")?);
/// # Ok::<(), tensor_fuzz::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Fuzzer(pub(crate) Arc<Checked>);

#[derive(Debug)]
pub(crate) struct Checked {
    key: Key,
    pub(crate) fingerprint: u32,
    description: Description,
    names: Arc<[String]>,
    tensor_names: Arc<[String]>,
    pub(crate) domains: Vec<Domain>,
    /// The greatest number in each slot of a recipe, and which slots each tensor has.
    pub(crate) limits: Vec<u64>,
    pub(crate) slots: Vec<Range<usize>>,
}

/// The tensors of a case that has passed its constraints and limits, with no values yet. It is filled in place, since
/// moving it from call to call took a twentieth of a small case's time.
type Outlines = SmallVec<[Outline; 2]>;

/// What rejected a case: a constraint by its name, or a tensor's limit.
type Rejection<'a> = (&'a str, Option<&'static str>);

impl Fuzzer {
    /// Checks a description.
    ///
    /// # Errors
    /// For an unknown or repeated name, a cycle of aliases, bad weights, an empty range, a size or step that can be
    /// something other than a suitable integer, or values that the dtype cannot hold.
    pub fn new(key: Key, mut description: Description) -> Result<Fuzzer> {
        let domains = description.parameters.iter().map(|parameter| {
            Domain::new(&parameter.distribution)
                .map_err(|error| error.about("parameter", &parameter.name))
        });
        let domains: Vec<Domain> = domains.collect::<Result<_>>()?;
        let (mut limits, mut slots): (Vec<u64>, _) =
            (domains.iter().map(Domain::last).collect(), Vec::new());
        for (tensor, max_rank) in description
            .tensors
            .iter()
            .zip(validate::validate(&description, &domains)?)
        {
            let start = limits.len();
            limits.extend(recipe::limits(tensor, max_rank));
            slots.push(start..limits.len());
        }
        let (names, tensor_names) = (
            description.names(),
            description
                .tensors
                .iter()
                .map(|tensor| tensor.name.clone())
                .collect(),
        );
        description
            .tensors
            .iter_mut()
            .for_each(|tensor| tensor.look_up(&names));
        let fingerprint = token::fingerprint(&description, &domains);
        let fuzzer = Fuzzer(Arc::new(Checked {
            key,
            fingerprint,
            description,
            names,
            tensor_names,
            domains,
            limits,
            slots,
        }));
        // The names inside closures show only when those run.
        match fuzzer.draw(0, &mut Outlines::new()) {
            Err(error) if error.kind() != ErrorKind::Unsatisfiable => Err(error),
            _ => Ok(fuzzer),
        }
    }

    /// Case number `k`.
    ///
    /// # Errors
    /// If 20,000 attempts are rejected, saying by what and how often; or if a closure of the description fails.
    pub fn case(&self, k: u64) -> Result<Case> {
        let mut outlines = Outlines::new();
        let (recipe, parameters, _) = self.draw(k, &mut outlines)?;
        self.fill(recipe, parameters, &mut outlines)
    }

    /// The cases from number 0 on, without end.
    pub fn cases(&self) -> impl Iterator<Item = Result<Case>> + use<> {
        let fuzzer = self.clone();
        (0..=u64::MAX).map(move |k| fuzzer.case(k))
    }

    /// The share of attempts that are rejected in making the first `cases` cases. No tensor is filled.
    ///
    /// # Errors
    /// As [`Fuzzer::case`].
    pub fn rejection_rate(&self, cases: u64) -> Result<f64> {
        let rejections = (0..cases)
            .map(|k| Ok(f64::from(self.draw(k, &mut Outlines::new())?.2)))
            .sum::<Result<f64>>()?;
        Ok(rejections / (rejections + cases as f64).max(1.0))
    }

    /// The case of a recipe within the limits, unless it is rejected.
    pub(crate) fn build(&self, mut recipe: Vec<u64>) -> Result<Option<Case>> {
        let mut outlines = Outlines::new();
        let admitted = self.admit(&mut recipe, None, &mut outlines)?.ok();
        admitted
            .map(|parameters| self.fill(recipe, parameters, &mut outlines))
            .transpose()
    }

    /// The recipe of case `k`, and how many were rejected before it.
    fn draw(&self, k: u64, outlines: &mut Outlines) -> Result<(Vec<u64>, Parameters, u32)> {
        let Checked {
            key,
            description,
            domains,
            limits,
            ..
        } = &*self.0;
        let mut stream = key.child(k).stream();
        let (mut recipe, mut rejections) = (vec![0; limits.len()], BTreeMap::new());
        for attempt in 0..ATTEMPTS {
            for ((pick, domain), parameter) in
                recipe.iter_mut().zip(domains).zip(&description.parameters)
            {
                if !parameter.strict || attempt % STRICT_ATTEMPTS == 0 {
                    *pick = domain.draw(&mut stream)?;
                }
            }
            match self.admit(&mut recipe, Some(&mut stream), outlines)? {
                Ok(parameters) => return Ok((recipe, parameters, attempt)),
                Err(rejection) => *rejections.entry(rejection).or_insert(0) += 1,
            }
        }
        let count = |((name, limit), count): (Rejection<'_>, u32)| match limit {
            None => format!("{count} by the constraint {name:?}"),
            Some(limit) => format!("{count} by the {limit} of the tensor {name:?}"),
        };
        let counts: Vec<String> = rejections.into_iter().map(count).collect();
        Err(Error::new(
            ErrorKind::Unsatisfiable,
            format!(
                "all {ATTEMPTS} attempts at case {k} were rejected: {}",
                counts.join(", ")
            ),
        ))
    }

    /// Applies the constraints and limits. With a stream, the tensors' slots are drawn on the way.
    fn admit(
        &self,
        recipe: &mut [u64],
        mut stream: Option<&mut det_rng::Stream>,
        outlines: &mut Outlines,
    ) -> Result<Result<Parameters, Rejection<'_>>> {
        let Checked {
            description,
            names,
            domains,
            slots,
            ..
        } = &*self.0;
        let parameters = match description.admit(
            names,
            domains
                .iter()
                .zip(&*recipe)
                .map(|(domain, &pick)| domain.value(pick))
                .collect(),
        )? {
            Ok(parameters) => parameters,
            Err(constraint) => return Ok(Err((constraint, None))),
        };
        outlines.clear();
        for (spec, slots) in description.tensors.iter().zip(slots) {
            let (resolved, slots) = (
                spec.resolve(&parameters)
                    .map_err(|error| error.about("tensor", &spec.name))?,
                &mut recipe[slots.clone()],
            );
            if let Some(stream) = &mut stream {
                recipe::draw(spec, resolved.shape.len(), stream, slots)?;
            }
            match recipe::outline(spec, &parameters, resolved, slots)? {
                Ok(outline) => outlines.push(outline),
                Err(limit) => return Ok(Err((&spec.name, Some(limit)))),
            }
        }
        Ok(Ok(parameters))
    }

    fn fill(
        &self,
        recipe: Vec<u64>,
        parameters: Parameters,
        outlines: &mut Outlines,
    ) -> Result<Case> {
        let mut tensors = Vec::with_capacity(outlines.len());
        for (
            spec,
            Outline {
                layout,
                stored,
                dtype,
                style,
            },
        ) in self.0.description.tensors.iter().zip(outlines.drain(..))
        {
            let storage = Elements {
                spec,
                parameters: &parameters,
                layout: &layout,
                dtype,
                style,
            }
            .storage(stored);
            tensors.push(TensorData {
                storage: storage.map_err(|error| error.about("tensor", &spec.name))?,
                layout,
            });
        }
        Ok(Case {
            tensors,
            names: self.0.tensor_names.clone(),
            parameters,
            recipe: Some(recipe),
            fingerprint: self.0.fingerprint,
        })
    }
}
