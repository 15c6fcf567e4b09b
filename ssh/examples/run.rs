//! Runs a remote command with the agent's keys: `run USER HOST PORT PROGRAM [ARGUMENT...]`.

use melange_ssh::agent::Agent;
use melange_ssh::client::Client;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<_> = std::env::args().collect();
    let [_, user, host, port, program, arguments @ ..] = &words[..] else {
        return Err("give USER HOST PORT PROGRAM".into());
    };
    let keys = Agent::from_env().ok_or("no agent runs")?.keys().await?;
    let client = Client::builder(user, host).port(port.parse()?).keys(keys).connect().await?;
    let output = client.command(program).args(arguments).output().await?;
    println!("{}{:?}", String::from_utf8_lossy(&output.stdout), output.exit);
    client.close().await;
    Ok(())
}
