"""Images, in pixels or in latents."""
