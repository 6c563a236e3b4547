.PHONY: typecheck

typecheck: ## build the Next.js example, which checks its types (needs Node.js)
	npm --prefix examples/nextjs ci --no-audit --no-fund
	NEXT_TELEMETRY_DISABLED=1 npm --prefix examples/nextjs run build
