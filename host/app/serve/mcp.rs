//! Recall as a tool of any agent that speaks the Model Context Protocol, over standard input and output.

use futures_util::future::BoxFuture;
use recap_core::{Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::storage::archive::{self, RecallRequest};

/// Answers a call of the tool with the text for the model.
pub type Recall = Box<dyn Fn(RecallRequest) -> BoxFuture<'static, Result<String>> + Send + Sync>;

struct Recaller {
    recall: Recall,
    tool: Tool,
}

#[derive(serde::Deserialize)]
struct Described {
    name: String,
    description: String,
    parameters: JsonObject,
}

/// Serves until the agent closes standard input.
pub async fn serve(recall: Recall) -> Result<()> {
    let Described { name, description, parameters } = serde_json::from_str(archive::TOOL).expect("the file is valid");
    let only_reads = ToolAnnotations::new().read_only(true).open_world(false);
    let tool = Tool::new(name, description, parameters).with_annotations(only_reads);
    let running = Recaller { recall, tool }.serve(rmcp::transport::stdio()).await.map_err(|_| {
        Error::input("no agent opened an MCP session on standard input. Add `recap mcp` to your agent's MCP servers")
    })?;
    running.waiting().await.map(drop).map_err(Error::input)
}

impl ServerHandler for Recaller {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("recap", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![self.tool.clone()]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if call.name != self.tool.name {
            return Err(ErrorData::invalid_params(format!("the only tool is {}", self.tool.name), None));
        }
        let recall = async { (self.recall)(RecallRequest::read(call.arguments.unwrap_or_default().into())?).await };
        // The model is shown a failed result, and can fix its call.
        let result = match recall.await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}
