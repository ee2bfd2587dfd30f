//! Writes shell completions to `DIR/completions` and manual pages to `DIR/man`, for `release/build`.

use std::{error::Error, fs, path::PathBuf};

use clap_complete::Shell;

fn main() -> Result<(), Box<dyn Error>> {
    let directory = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: manuals DIR")?);
    let (completions, pages) = (directory.join("completions"), directory.join("man"));
    fs::create_dir_all(&completions)?;
    fs::create_dir_all(&pages)?;

    let mut command = snapgate::cli::command();
    clap_mangen::generate_to(command.clone(), pages)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut command, "snapgate", &completions)?;
    }
    Ok(())
}
