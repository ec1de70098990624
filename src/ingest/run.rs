//! The course of a write. Types are guessed from the first blocks and verified while the rest is
//! converted; only if that fails is the whole input judged first.

use super::commit::Staging;
use super::convert::{Stop, convert};
use super::destination::Destination;
use super::encode::{Settings, Sink, StagedFile, is_required};
use super::judge::{Conventions, Survey};
use super::limits::Shares;
use super::plan::{Expectations, Plan};
use super::read::{Input, Reader};
use super::spool::spool;
use super::tally::Tally;
use super::{Progress, Published, Request, Stage};
use crate::report::{Context, Error, Result};
use crate::schema::{Field, Shaping};
use crate::text::Format;

const BLOCKS_SAMPLED: usize = 2;
const ROWS_PER_STREAMED_FILE: usize = 100_000;

pub fn write(request: &Request) -> Result<Published> {
    request.options.file.codec()?;
    let shaping = Shaping::new(&request.options.shaping)?;
    request.inputs.iter().try_for_each(|input| input.size().map(drop))?;
    let staging = Staging::new(request.destination)?;
    let destination = Destination::open(request, &staging)?;
    let member = request.member.cloned().unwrap_or_default();
    let expected = Expectations {
        shaping,
        conventions: Conventions::new(&request.options.text),
        table: member.fields.or_else(|| destination.table.clone()),
        typed_inputs: request.inputs.iter().flat_map(Input::fields).cloned().collect(),
        partition_by: destination.partition_by.clone(),
        keys_exist: destination.holds_data,
        fixed_keys: member.keys,
        neighbours: member.neighbours,
        never_null: destination
            .model
            .iter()
            .filter(|column| is_required(column))
            .map(|column| column.name().to_owned())
            .collect(),
    };
    let stream = request.options.layout.stream;
    let spool =
        |input: &Input| if stream { Ok(input.clone()) } else { spool(input, request, &staging).in_file(&input.name) };
    let reader = Reader {
        inputs: request.inputs.iter().map(spool).collect::<Result<_>>()?,
        options: request.options.text.clone(),
        known_names: expected.known_names(),
        eager: stream,
        shares: Shares::new(request.budget),
    };
    let total = reader.inputs.iter().map(Input::size).sum::<Result<_>>()?;
    let published = Published { files: Vec::new(), notes: destination.notes.clone() };
    let mut run = Run { request, staging: &staging, destination, expected, reader, total, published };
    if !stream {
        return run.whole().map(|()| run.published);
    }
    match run.stream() {
        Ok(()) => Ok(run.published),
        Err(error) => Err(error.and(format_args!("{} rows were published", run.published.rows()))),
    }
}

struct Run<'a> {
    request: &'a Request<'a>,
    staging: &'a Staging,
    destination: Destination<'a>,
    expected: Expectations,
    reader: Reader,
    total: Option<u64>,
    published: Published,
}

impl<'a> Run<'a> {
    fn whole(&mut self) -> Result<()> {
        let (sample, complete) = self.survey(BLOCKS_SAMPLED)?;
        let plan = Plan::new(&sample, &self.expected).map_err(|error| self.in_input(error));
        let plan = plan.and_then(|plan| self.settings(&plan.stored()).map(|_| plan));
        // A column that the sample lacks may come in a later input, or in a later row of JSON Lines.
        let has_all_names = complete || matches!(self.request.inputs, [only] if only.format != Format::Jsonl);
        let guess = if has_all_names { Some(plan?) } else { plan.ok() }.filter(|plan| complete || plan.settled);
        let (files, notes) = match guess.map(|plan| self.stage(plan)) {
            Some(Ok(staged)) => staged,
            Some(Err(stop)) if complete || matches!(stop, Stop::Failed(_)) => return Err(stop.into()),
            _ => {
                self.staging.clear()?;
                let (survey, _) = self.survey(usize::MAX)?;
                self.stage(Plan::new(&survey, &self.expected).map_err(|error| self.in_input(error))?)?
            }
        };
        self.published.notes.extend(notes);
        self.published.files = self.destination.publish(files)?;
        Ok(())
    }

    /// Judges up to so many blocks, and says whether those were all.
    fn survey(&self, blocks: usize) -> Result<(Survey, bool)> {
        let conventions = self.expected.conventions.clone();
        let pass = self.reader.pass(blocks, move |cells| Ok(Survey::of(&cells, &conventions)));
        let mut survey = Survey::default();
        for _ in 0..blocks {
            let Some(block) = pass.next(self.request.cancel)? else { return Ok((survey, true)) };
            survey.merge(block).map_err(|error| self.in_input(error))?;
            self.report(Stage::Judging, pass.consumed());
        }
        Ok((survey, false))
    }

    fn stage(&self, plan: Plan) -> Result<(Vec<StagedFile>, Vec<String>), Stop> {
        let settings = self.settings(&plan.stored())?;
        let mut tally = Tally::new(&plan);
        let mut sink = self.sink(&settings);
        let pass = self.reader.pass(usize::MAX, move |cells| Ok(convert(&cells, &plan)));
        while let Some(batch) = pass.next(self.request.cancel)? {
            let batch = batch?;
            sink.write(tally.records(&batch, &settings)?, &batch.keys, 0).map_err(|error| self.in_output(error))?;
            self.report(Stage::Converting, pass.consumed());
        }
        let mut files = sink.finish().map_err(|error| self.in_output(error))?;
        // A table with no rows still has columns.
        if files.is_empty() && self.expected.partition_by.is_empty() && self.destination.table.is_none() {
            files = Sink::empty_file(&settings, self.staging, self.reader.shares, self.request.cancel)?;
        }
        Ok((files, tally.notes()))
    }

    fn stream(&mut self) -> Result<()> {
        if !self.expected.shaping.is_declared() && self.expected.table.is_none() {
            return Err(Error::invalid("--stream cannot wait for all of the input to find its types; give --schema"));
        }
        let (pass, cancel) = (self.reader.pass(usize::MAX, Ok), self.request.cancel);
        let first = loop {
            match pass.next(cancel)? {
                None => return Ok(()),
                Some(cells) if cells.rows() > 0 => break cells,
                Some(_) => {}
            }
        };
        let mut survey = Survey::of(&first, &self.expected.conventions);
        let mut plan = Plan::new(&survey, &self.expected).in_file(&first.source.name)?;
        let (stored, mut next) = (plan.stored(), Some(first));
        let settings = self.settings(&stored)?;
        let (mut tally, mut sink, mut room) = (Tally::new(&plan), self.sink(&settings), settings.rows_per_file);
        while let Some(cells) = next {
            let batch = match convert(&cells, &plan) {
                Err(Stop::Misjudged(error)) => {
                    survey.merge(Survey::of(&cells, &self.expected.conventions))?;
                    plan = Plan::new(&survey, &self.expected).in_file(&cells.source.name)?;
                    if plan.stored() != stored {
                        return Err(error);
                    }
                    convert(&cells, &plan)?
                }
                batch => batch?,
            };
            let (records, mut first) = (tally.records(&batch, &settings)?, 0);
            while first < records.num_rows() {
                let taken = room.min(records.num_rows() - first);
                sink.write(records.slice(first, taken), &batch.keys, first)?;
                (first, room) = (first + taken, room - taken);
                if room == 0 {
                    self.publish_part(sink)?;
                    (sink, room) = (self.sink(&settings), settings.rows_per_file);
                }
            }
            self.report(Stage::Converting, pass.consumed());
            next = pass.next(cancel)?;
        }
        self.published.notes.extend(tally.notes());
        self.publish_part(sink)
    }

    fn publish_part(&mut self, sink: Sink) -> Result<()> {
        let files = sink.finish().map_err(|error| self.in_output(error))?;
        if !files.is_empty() {
            self.published.files.extend(self.destination.publish(files)?);
        }
        self.staging.clear()
    }

    fn settings(&self, stored: &[Field]) -> Result<Settings> {
        let options = self.request.options;
        let rows = options.layout.max_rows_per_file.or(options.layout.stream.then_some(ROWS_PER_STREAMED_FILE));
        Settings::new(stored, &self.destination.model, &options.file, rows)
    }

    fn report(&self, stage: Stage, done: u64) {
        (self.request.progress)(Progress { stage, done, total: self.total });
    }

    fn in_input(&self, error: Error) -> Error {
        match self.request.inputs {
            [only] => error.in_file(&only.name),
            _ => error,
        }
    }

    fn in_output(&self, error: Error) -> Error {
        error.in_file(self.request.destination.describe())
    }

    fn sink<'s>(&self, settings: &'s Settings) -> Sink<'s>
    where
        'a: 's,
    {
        Sink::new(
            settings,
            !self.expected.partition_by.is_empty(),
            self.staging,
            self.reader.shares,
            self.request.cancel,
        )
    }
}
