//! Just enough of PTX to follow a value back to the instruction that made it. The build leaves one
//! statement on a line and no comments.

use std::collections::HashMap;

const FLOAT_TYPES: [&str; 7] = ["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"];

/// One statement.
pub struct Instruction<'a> {
    /// Counted from 1.
    pub line_number: usize,
    /// The statement as written.
    pub text: &'a str,
    /// The name with its modifiers, such as `fma.rn.f32`.
    pub opcode: &'a str,
    /// The destination first.
    pub operands: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    fn parse(line_number: usize, text: &'a str) -> Option<Self> {
        let statement = text.strip_suffix(';')?.trim_start_matches(['{', ' ']);
        let unguarded =
            if statement.starts_with('@') { statement.split_once(' ')?.1 } else { statement };
        let (opcode, operands) = unguarded.split_once(' ').unwrap_or((unguarded, ""));
        // A vector of destinations is one operand, but none of the rules looks inside one.
        let operands = operands.split(',').map(str::trim).collect();
        Some(Self { line_number, text, opcode, operands })
    }

    /// Whether its name, without modifiers, is one of these.
    pub fn is(&self, names: &[&str]) -> bool {
        self.opcode.split('.').next().is_some_and(|name| names.contains(&name))
    }

    /// Whether it has this modifier, taking `shared::cta` as `shared`.
    pub fn has(&self, modifier: &str) -> bool {
        self.opcode.split('.').skip(1).any(|part| part.split("::").next() == Some(modifier))
    }

    /// Whether it works on a floating-point type.
    pub fn is_float(&self) -> bool {
        FLOAT_TYPES.iter().any(|float| self.has(float))
    }

    /// The operands after the destination, if this is an `opcode` with that many.
    pub fn sources<const COUNT: usize>(&self, opcode: &str) -> Option<[&'a str; COUNT]> {
        self.operands[1..].try_into().ok().filter(|_| self.opcode == opcode)
    }
}

/// A kernel's statements, and which of them writes each register.
pub struct Kernel<'a> {
    /// The entry's name.
    pub name: &'a str,
    /// Declarations too, whose opcode starts with a dot.
    pub instructions: Vec<Instruction<'a>>,
    /// For each register, the one instruction that writes it, or `None` if several do.
    definitions: HashMap<&'a str, Option<usize>>,
}

impl<'a> Kernel<'a> {
    /// Reads tidied PTX, passing over whatever is not a statement.
    pub fn parse(name: &'a str, text: &'a str) -> Self {
        let instructions: Vec<_> = (text.lines().zip(1..))
            .flat_map(|(line, number)| line.split_inclusive(';').map(move |part| (number, part)))
            .filter_map(|(number, statement)| Instruction::parse(number, statement))
            .collect();
        let mut definitions = HashMap::new();
        for (index, instruction) in instructions.iter().enumerate() {
            (definitions.entry(instruction.operands[0]))
                .and_modify(|sole| *sole = None)
                .or_insert(Some(index));
        }
        Self { name, instructions, definitions }
    }

    /// Whether its name starts with one of these.
    pub fn is_named(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }

    /// The instruction that writes `register`, unless the path taken decides which one does.
    pub fn definition(&self, register: &str) -> Option<&Instruction<'a>> {
        Some(&self.instructions[(*self.definitions.get(register)?)?])
    }

    /// The sources of `register`, if an `opcode` made it.
    pub fn made_by<const COUNT: usize>(
        &self,
        register: &str,
        opcode: &str,
    ) -> Option<[&'a str; COUNT]> {
        self.definition(register)?.sources(opcode)
    }

    /// How many instructions match.
    pub fn count(&self, matches: impl Fn(&Instruction) -> bool) -> usize {
        self.instructions.iter().filter(|instruction| matches(instruction)).count()
    }
}
