//! Walks a command's usage line, and so takes every option that the line has.

use lastwrite_commands::Command;
use lastwrite_commands::usage::{self, Argument, Kind};

use super::Word;
use super::values::{Request, Values};
use crate::explore::generate::rng::Rng;

/// `waits` says that the command is to block, and for long enough that another client wakes it.
pub(super) fn draw(
    rng: &mut Rng,
    values: &mut Values,
    command: &'static Command,
    waits: bool,
) -> Vec<Word> {
    let arguments = usage::parse(command.about.usage);
    let request = values.begin(rng, command, waits);
    let words = command.name.split('|').map(|name| name.to_ascii_uppercase().into()).collect();
    let options = rng.pick(&[10, 30, 60]);
    let mut walk = Walk { rng, values, request, options, words };
    walk.sequence(&arguments);
    walk.words
}

struct Walk<'a> {
    rng: &'a mut Rng,
    values: &'a mut Values,
    request: Request,
    /// How many of a hundred options it takes.
    options: u32,
    words: Vec<Word>,
}

impl Walk<'_> {
    fn sequence(&mut self, arguments: &[Argument]) {
        for (index, argument) in arguments.iter().enumerate() {
            let is_count = matches!(argument.kind, Kind::Value("numkeys" | "count"))
                && !argument.optional
                && arguments.get(index + 1).is_some_and(|next| next.repeats);
            if is_count {
                self.words.push(self.request.repeats.to_string().into());
            } else {
                self.argument(argument);
            }
        }
    }

    fn argument(&mut self, argument: &Argument) {
        // Only a list of words is common, such as the elements of a `PFADD`.
        let percent = if argument.repeats { 80 } else { self.options };
        let is_wanted = match argument.token {
            Some("BLOCK") => self.request.waits,
            _ => !argument.optional || self.rng.chance(percent),
        };
        if !is_wanted {
            return;
        }
        // In `[GET pattern]...` the word comes with each value, and in `WEIGHTS weight...` once.
        let repeats_token = argument.token == Some("GET");
        for turn in 0..if argument.repeats { self.request.repeats } else { 1 } {
            self.words
                .extend(argument.token.filter(|_| turn == 0 || repeats_token).map(Word::from));
            match &argument.kind {
                Kind::Token => {}
                Kind::Value(name) => {
                    self.words.push(self.values.word(
                        self.rng,
                        &self.request,
                        argument.token,
                        name,
                    ));
                }
                Kind::Block(arguments) => self.sequence(arguments),
                Kind::OneOf(choices) => {
                    let choice = &choices[self.rng.below(choices.len())];
                    self.argument(choice);
                }
            }
        }
    }
}
