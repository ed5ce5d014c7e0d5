//! A report as data, and its two renderings. All text is escaped here and nowhere else.

use crate::measure::console::printable;
use itertools::Itertools;

const STYLE: &str = include_str!("page.css");

pub enum Block {
    /// Starts a section, which the page's contents list.
    Section(&'static str),
    Heading(String),
    Text(String),
    /// The finding that a reader should meet first.
    Verdict(String),
    Table(Table),
    /// Blocks side by side where there is room.
    Gallery(Vec<Block>),
    /// Detail that the page hides until asked, and that the summary leaves out.
    Folded(String, Vec<Block>),
    /// A caption and an SVG drawing, for the page alone. The drawing holds no text from the record.
    Figure(String, String),
}

pub struct Table {
    pub caption: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone)]
pub struct Cell {
    pub text: String,
    pub look: Look,
}

#[derive(Clone)]
pub enum Look {
    Words,
    /// Words that may be long, and wrap.
    Prose,
    Number,
    Bad,
    /// A number over a bar that fills this share of the cell.
    Bar(f64),
    /// A number on a colour, from 0 for the best to 1 for the worst.
    Heat(f64),
    /// An SVG drawing, for the page alone.
    Drawing(String),
}

impl Look {
    pub fn of(self, text: impl ToString) -> Cell {
        Cell { text: text.to_string(), look: self }
    }
}

/// A table whose columns are separated by `|`.
pub fn table(
    caption: impl ToString,
    columns: &str,
    rows: impl IntoIterator<Item = Vec<Cell>>,
) -> Block {
    let (columns, rows) = (columns.split('|').map_into().collect(), rows.into_iter().collect());
    Block::Table(Table { caption: caption.to_string(), columns, rows })
}

pub fn text(words: impl ToString) -> Block {
    Block::Text(words.to_string())
}

pub fn html(title: &str, blocks: &[Block]) -> String {
    let link = |block: &Block| match block {
        Block::Section(name) => Some(format!("<a href=\"#{}\">{name}</a>", anchor(name))),
        _ => None,
    };
    let (title, contents) = (escape_html(title), blocks.iter().filter_map(link).join("\n"));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n<main>\n<h1>{title}</h1>\n\
         <nav>\n{contents}\n</nav>\n{}\n</main>\n</html>\n",
        html_blocks(blocks)
    )
}

fn anchor(name: &str) -> String {
    name.to_lowercase().replace(' ', "-")
}

fn html_blocks(blocks: &[Block]) -> String {
    let render = |block: &Block| match block {
        Block::Section(name) => format!("<h2 id=\"{}\">{name}</h2>", anchor(name)),
        Block::Heading(words) => format!("<h3>{}</h3>", escape_html(words)),
        Block::Text(words) => format!("<p>{}</p>", escape_html(words)),
        Block::Verdict(words) => format!("<p class=\"verdict\">{}</p>", escape_html(words)),
        Block::Table(table) => html_table(table),
        Block::Gallery(blocks) => {
            format!("<div class=\"gallery\">\n{}\n</div>", html_blocks(blocks))
        }
        Block::Folded(summary, blocks) => {
            let (summary, inside) = (escape_html(summary), html_blocks(blocks));
            format!("<details><summary>{summary}</summary>\n{inside}\n</details>")
        }
        Block::Figure(caption, drawing) => figure(caption, drawing),
    };
    blocks.iter().map(render).join("\n")
}

fn figure(caption: &str, body: &str) -> String {
    format!("<figure><figcaption>{}</figcaption>\n{body}</figure>", escape_html(caption))
}

fn html_table(table: &Table) -> String {
    let cell = |Cell { text, look }: &Cell| {
        let text = escape_html(text);
        match look {
            Look::Words => format!("<td>{text}"),
            Look::Prose => format!("<td class=\"prose\">{text}"),
            Look::Number => format!("<td class=\"n\">{text}"),
            Look::Bad => format!("<td class=\"bad\">{text}"),
            Look::Bar(share) => format!("<td class=\"n bar\" style=\"--v:{share:.3}\">{text}"),
            Look::Heat(level) => format!("<td class=\"n heat\" style=\"--v:{level:.3}\">{text}"),
            Look::Drawing(drawing) => format!("<td>{drawing}"),
        }
    };
    let head = table.columns.iter().enumerate().map(|(index, name)| {
        let class = if table.is_numeric(index) { " class=\"n\"" } else { "" };
        format!("<th{class}>{}", escape_html(name))
    });
    let rows = table.rows.iter().map(|row| format!("<tr>{}", row.iter().map(cell).join("")));
    let (head, rows) = (head.format(""), rows.format("\n"));
    figure(
        &table.caption,
        &format!("<div class=\"scroll\"><table>\n<tr>{head}\n{rows}\n</table></div>"),
    )
}

impl Table {
    fn has(&self, column: usize, wanted: fn(&Look) -> bool) -> bool {
        self.rows.iter().filter_map(|row| row.get(column)).any(|cell| wanted(&cell.look))
    }

    fn is_numeric(&self, column: usize) -> bool {
        self.has(column, |look| matches!(look, Look::Number | Look::Bar(_) | Look::Heat(_)))
    }
}

fn escape_html(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn markdown(title: &str, blocks: &[Block]) -> String {
    format!("# {}\n\n{}\n", escape_markdown(title), markdown_blocks(blocks))
}

fn markdown_blocks(blocks: &[Block]) -> String {
    let render = |block: &Block| match block {
        Block::Section(name) => Some(format!("## {name}")),
        Block::Heading(words) => Some(format!("### {}", escape_markdown(words))),
        Block::Text(words) => Some(escape_markdown(words)),
        Block::Verdict(words) => Some(format!("**{}**", escape_markdown(words))),
        Block::Table(table) => Some(markdown_table(table)),
        Block::Gallery(blocks) => Some(markdown_blocks(blocks)),
        Block::Folded(..) | Block::Figure(..) => None,
    };
    blocks.iter().filter_map(render).join("\n\n")
}

fn markdown_table(table: &Table) -> String {
    let drawn = |&column: &usize| table.has(column, |look| matches!(look, Look::Drawing(_)));
    let columns = (0..table.columns.len()).filter(|column| !drawn(column)).collect_vec();
    let line = |cell: &dyn Fn(usize) -> String| {
        format!("| {} |", columns.iter().map(|&column| cell(column)).join(" | "))
    };
    let head = line(&|column| escape_markdown(&table.columns[column]));
    let rule = line(&|column| if table.is_numeric(column) { "--:" } else { "---" }.to_owned());
    let rows = table.rows.iter().map(|row| {
        line(&|column| row.get(column).map_or(String::new(), |cell| escape_markdown(&cell.text)))
    });
    format!("{}\n\n{head}\n{rule}\n{}", escape_markdown(&table.caption), rows.format("\n"))
}

/// On one line. An underscore inside a word, and brackets that no `(` follows, are no markup.
fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    let words = format!(" {} ", printable(text.split_whitespace().join(" ")));
    for (before, this, after) in words.chars().tuple_windows() {
        let markup = match this {
            '_' => !(before.is_alphanumeric() && after.is_alphanumeric()),
            ']' => "([:".contains(after),
            _ => "\\`*<>|&~#$".contains(this),
        };
        escaped.extend(markup.then_some('\\').into_iter().chain([this]));
    }
    escaped
}
